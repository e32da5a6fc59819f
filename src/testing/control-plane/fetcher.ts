/** The minor version of Kubernetes that is fetched when the user has no programs of their own. */
export const KUBERNETES_VERSION = "1.34";

/** This machine, as Kubernetes releases name it. */
export const PLATFORM = `${process.platform}-${process.arch === "x64" ? "amd64" : process.arch}`;

export interface FetchOptions {
  readonly env: NodeJS.ProcessEnv;
  readonly signal: AbortSignal;
  readonly onProgress: (line: string) => void;
}

/** Puts the programs somewhere under the empty folder `scratch`, and resolves to the folder that holds them. */
export type Fetcher = (scratch: string, options: FetchOptions) => Promise<string>;
