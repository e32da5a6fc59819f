import { type Dependents, type KubeObject, Secret } from "kubactor";
import type { PromiseActorLogic } from "xstate";
import { goJson } from "../go-json.ts";
import { encoded, removals, type SecretReader } from "../secrets.ts";
import { type Offer, offersTo } from "../sharing/offers.ts";
import { SecretExport } from "../sharing/resources.ts";
import { DOCKER_KEY, DOCKER_TYPE, type Merged, merge } from "./docker-config.ts";

export type Outcome = "filled" | "incomplete" | "wrongType";
export type Tasks = { fill: PromiseActorLogic<Outcome, { offers: Offer[]; self: KubeObject }> };

const STATUS = "secretgen.carvel.dev/status";
const WRONG_TYPE = "Expected secret to have type=corev1.SecretTypeDockerConfigJson, but did not";

const MARK = "secretgen.carvel.dev/image-pull-secret";

export function isMarked({ metadata }: KubeObject): boolean {
  return metadata.annotations?.[MARK] !== undefined;
}

/**
 * Lists the offers that fill a placeholder. An exported placeholder takes nothing from other placeholders, because in a
 * cycle of them a revoked login would be passed around for ever.
 */
export function offersFor({ metadata: { name, namespace = "" } }: KubeObject, dependents: Dependents): Offer[] {
  const isExported = dependents.get(SecretExport, name) !== undefined;
  return offersTo(namespace, dependents).filter(({ source }) => !(isExported && isMarked(source)));
}

/** Creates the task that writes the merged logins and the status annotation to a placeholder. */
export function createTasks(reader: SecretReader): Tasks {
  const fill = Secret.task(
    async ({ kube }, { offers, self }: { offers: Offer[]; self: KubeObject }): Promise<Outcome> => {
      const secret = await reader.read(kube, self);
      if (!secret) return "filled";
      const { name, namespace = "", resourceVersion, annotations } = secret.metadata;
      const sources = [];
      for (const { by, source } of secret.type === DOCKER_TYPE ? offers : []) {
        const found = await reader.read(kube, source);
        if (found?.type === DOCKER_TYPE) sources.push({ by, secret: found });
      }

      const merged = secret.type === DOCKER_TYPE ? merge(namespace, sources) : undefined;
      const wanted = merged && { [DOCKER_KEY]: encoded(merged.config) };
      const data =
        wanted && goJson(wanted) !== goJson(secret.data ?? {})
          ? { ...removals(secret.data, wanted), ...wanted }
          : undefined;
      const status = statusOf(merged);
      if (data || annotations?.[STATUS] !== status) {
        await kube.patch(Secret, name, { metadata: { resourceVersion, annotations: { [STATUS]: status } }, data });
      }
      return merged ? (merged.malformed.length > 0 ? "incomplete" : "filled") : "wrongType";
    },
    { examples: { filled: "filled", incomplete: "incomplete", "wrong type": "wrongType" } },
  );
  return { fill };
}

function statusOf(merged: Merged | undefined): string {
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
