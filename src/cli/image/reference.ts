/** An image's name, taken apart. */
export interface Reference {
  /** A host, perhaps with a port. */
  registry: string;
  repository: string;
  tag: string | undefined;
  digest: string | undefined;
}

export const DOCKER_HUB = "docker.io";

const COMPONENT = /^[a-z0-9]+((\.|__?|-+)[a-z0-9]+)*$/;
const HOST = /^([a-z0-9][a-z0-9.-]*|\[[0-9a-f:]+\])(:\d{1,5})?$/i;
const MAX_LENGTH = 512;

/** Reads a name by Docker's rules: `node:22` is `docker.io/library/node:22`. */
export function parseReference(text: string, flag: string): Reference {
  const parts =
    text.length > MAX_LENGTH ? null : /^(.*?)(?::(\w[\w.-]{0,127}))?(?:@(sha256:[0-9a-f]{64}))?$/.exec(text);
  const [, name = "", tag, digest] = parts ?? [];
  const path = name.split("/");
  const host = (path.length > 1 && /[.:]|^localhost$/.test(path[0] ?? "") && path.shift()) || DOCKER_HUB;
  if (!isHost(host) || !path.every((component) => COMPONENT.test(component))) {
    throw new Error(`${flag} must name an image in small letters, such as registry.example.com/operator:1.0.`);
  }
  const registry = normalizeRegistry(host);
  if (registry === DOCKER_HUB && path.length === 1) path.unshift("library");
  return { registry, repository: path.join("/"), tag, digest };
}

export function isHost(text: string): boolean {
  return HOST.test(text) && URL.canParse(`https://${text}`);
}

export function normalizeRegistry(host: string): string {
  return host.toLowerCase().replace(/^(index|registry-1)\.docker\.io$/, DOCKER_HUB);
}

export function formatReference({ registry, repository, tag, digest }: Reference): string {
  return `${registry}/${repository}${tag ? `:${tag}` : ""}${digest ? `@${digest}` : ""}`;
}
