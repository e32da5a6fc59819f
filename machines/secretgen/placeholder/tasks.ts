import { type Dependents, type KubeObject, Secret } from "kubactor";
import type { PromiseActorLogic } from "xstate";
import { stringifyGoJson } from "../go-json.ts";
import { encodeBase64, buildRemovalPatch, type SecretReader } from "../secrets.ts";
import { type Offer, listOffers } from "../sharing/offers.ts";
import { SecretExport } from "../sharing/resources.ts";
import { DOCKER_KEY, DOCKER_TYPE, type MergedDockerConfig, mergeDockerConfigs } from "./docker-config.ts";

export type FillResult = "filled" | "incomplete" | "wrongType";
export type PlaceholderTasks = { fill: PromiseActorLogic<FillResult, { offers: Offer[]; self: KubeObject }> };

const STATUS = "secretgen.carvel.dev/status";
const WRONG_TYPE = "Expected secret to have type=corev1.SecretTypeDockerConfigJson, but did not";

const PLACEHOLDER_ANNOTATION = "secretgen.carvel.dev/image-pull-secret";

export function hasPlaceholderAnnotation({ metadata }: KubeObject): boolean {
  return metadata.annotations?.[PLACEHOLDER_ANNOTATION] !== undefined;
}

/**
 * Lists the offers that fill a placeholder. An exported placeholder takes nothing from other placeholders, because in a
 * cycle of them a revoked login would be passed around for ever.
 */
export function listPlaceholderOffers(
  { metadata: { name, namespace = "" } }: KubeObject,
  dependents: Dependents,
): Offer[] {
  const isExported = dependents.get(SecretExport, name) !== undefined;
  return listOffers(namespace, dependents).filter(({ source }) => !(isExported && hasPlaceholderAnnotation(source)));
}

/** Creates the task that writes the merged logins and the status annotation to a placeholder. */
export function createTasks(reader: SecretReader): PlaceholderTasks {
  const fill = Secret.task(
    async ({ kube }, { offers, self }: { offers: Offer[]; self: KubeObject }): Promise<FillResult> => {
      const secret = await reader.read(kube, self);
      if (!secret) return "filled";
      const { name, namespace = "", resourceVersion, annotations } = secret.metadata;
      const sources = [];
      for (const { secretExport, source } of secret.type === DOCKER_TYPE ? offers : []) {
        const found = await reader.read(kube, source);
        if (found?.type === DOCKER_TYPE) sources.push({ secretExport, secret: found });
      }

      const merged = secret.type === DOCKER_TYPE ? mergeDockerConfigs(namespace, sources) : undefined;
      const wanted = merged && { [DOCKER_KEY]: encodeBase64(merged.config) };
      const data =
        wanted && stringifyGoJson(wanted) !== stringifyGoJson(secret.data ?? {})
          ? { ...buildRemovalPatch(secret.data, wanted), ...wanted }
          : undefined;
      const status = formatStatusAnnotation(merged);
      if (data || annotations?.[STATUS] !== status) {
        await kube.patch(Secret, name, { metadata: { resourceVersion, annotations: { [STATUS]: status } }, data });
      }
      return merged ? (merged.malformed.length > 0 ? "incomplete" : "filled") : "wrongType";
    },
    { examples: { filled: "filled", incomplete: "incomplete", "wrong type": "wrongType" } },
  );
  return { fill };
}

function formatStatusAnnotation(merged: MergedDockerConfig | undefined): string {
  const skipped = merged?.malformed.join(", ");
  const message = merged
    ? skipped && `Left out exported secrets that are too large, or not valid docker configs: ${skipped}`
    : WRONG_TYPE;
  const condition = {
    type: message ? "ReconcileFailed" : "ReconcileSucceeded",
    status: "True",
    message: message || undefined,
  };
  return JSON.stringify({ conditions: [condition], secretNames: merged?.used.length ? merged.used : undefined });
}
