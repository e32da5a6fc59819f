import type { z } from "zod";
import type { Kube } from "../resource/kube.ts";
import type { Manifest } from "../resource/crd/admission-policy.ts";

export interface GeneratorContext<TOptions> {
  options: TOptions;
  /** From `-n`, or else the kubeconfig's context. It is where `kube` reads unless told otherwise. */
  namespace: string;
  kube: Pick<Kube, "get" | "list">;
}

/** What `kubactor generate` runs for an operator: it reads the cluster, and returns objects to print. */
export interface ManifestGenerator<TOptions extends z.ZodObject = z.ZodObject> {
  /** Each field becomes a flag, as an operator's own do. */
  options: TOptions;
  generate(this: void, context: GeneratorContext<z.output<TOptions>>): Promise<Manifest[]>;
}

export function defineGenerator<TOptions extends z.ZodObject>(
  generator: ManifestGenerator<TOptions>,
): ManifestGenerator {
  return generator as unknown as ManifestGenerator;
}
