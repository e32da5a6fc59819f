import { isDeepStrictEqual } from "node:util";
import type { ValidateArgs } from "../../core/controller-options.ts";
import type { CompiledController } from "../../core/controller.ts";
import { isSecret } from "../../kube/apply/secrets.ts";
import type { Client } from "../../kube/client/client.ts";
import { explainError } from "../../kube/errors.ts";
import { orAbort } from "../../kube/time.ts";
import { shorten } from "../../resource/errors.ts";
import { findSizeFault, type Kind, type KubeObject, requireWhole } from "../../resource/object.ts";
import { Redactor } from "../../resource/redaction/redactor.ts";
import { parseObject } from "../../resource/resource.ts";
import { matchesSelector } from "../../resource/selector.ts";
import { withParsedSpec } from "../dependents/cache-spec.ts";
import { hasPreviousVersions } from "./needs.ts";

/** A write that makes an object or changes its spec. Both objects are in the kind's current version. */
export interface SpecWrite {
  object: KubeObject;
  previous: KubeObject | undefined;
}

/** Returns why the write must be refused, or undefined. It never rejects: if `validate` fails, that is the reason. */
export async function findWriteFault(
  { resource: kind, options: { selector, filter, checkSpec, validate } }: CompiledController,
  write: SpecWrite,
  { client, signal }: { client: Client; signal: AbortSignal },
): Promise<string | undefined> {
  if (!matchesSelector(selector, write.object.metadata.labels)) return undefined;
  const { object: resource, invalid } = parseObject(kind, write.object);
  const secrets = new Redactor();
  if (isSecret(kind)) secrets.addSecret(resource);
  const judge = async (): Promise<unknown> => {
    const fault =
      findSizeFault(write.object) ?? invalid ?? (hasPreviousVersions(kind) ? findUnnoticedChange(write) : undefined);
    if (fault !== undefined || (filter && !filter(resource))) return fault;
    const previous = write.previous && withParsedSpec(kind, write.previous);
    const kube = createReader(client, resource.metadata.namespace, secrets, signal);
    return checkSpec?.(resource) ?? validate?.({ resource, previous, kube, signal });
  };
  try {
    const verdict = await orAbort(judge(), signal);
    if (verdict === undefined || verdict === "") return undefined;
    if (typeof verdict === "string") return shorten(secrets.redact(verdict));
    return "The controller's validate returned something other than text. It must return what is wrong, or nothing.";
  } catch (error) {
    return `The controller's validate failed: ${explainError(secrets.redact(error))}`;
  }
}

/**
 * The API server raises the generation only if the spec differs in the version that was written. So the controller would
 * never learn of a change to what that version cannot express.
 */
function findUnnoticedChange({ object, previous }: SpecWrite): string | undefined {
  const [spec, previousSpec] = [object, previous].map((one) => (one as { spec?: unknown } | undefined)?.spec);
  const { generation } = object.metadata;
  if (generation === undefined || generation !== previous?.metadata.generation) return undefined;
  return isDeepStrictEqual(spec, previousSpec)
    ? undefined
    : `The write would change fields that only ${object.apiVersion} has. Keep the annotations that begin with conversion.kubactor.dev, or write the object in that version.`;
}

function createReader(
  client: Client,
  home: string | undefined,
  secrets: Redactor,
  signal: AbortSignal,
): ValidateArgs<KubeObject>["kube"] {
  const handOut = <T extends KubeObject>(kind: Kind<T>, object: KubeObject): T => {
    if (isSecret(kind)) secrets.addSecret(object);
    return withParsedSpec(kind, requireWhole(object));
  };
  return {
    async get(kind, name, namespace = home) {
      const found = await client.get(kind, { name, namespace }, signal);
      return found && handOut(kind, found);
    },
    async list(kind, { namespace = home, selector } = {}) {
      const found = await client.list({ kind, selector, namespace: namespace === "*" ? undefined : namespace }, signal);
      return found.map((object) => handOut(kind, object));
    },
  };
}
