import type { Pod } from "../../resource/built-in.ts";
import type { KubeObject } from "../../resource/object.ts";
import { hasSameHash } from "./applied.ts";
import type { ApplyBody } from "./apply-body.ts";

/**
 * Whether a live Pod has to be made anew, although the API server would accept the apply. It takes a new image in place,
 * and the Pod then still shows the readiness of its old container. And nothing restarts a Pod that has been evicted.
 */
export function mustRecreatePod(live: KubeObject, body: ApplyBody): boolean {
  if (body.apiVersion !== "v1" || body.kind !== "Pod") return false;
  const { spec, status } = live as Pod;
  const hasEnded = status?.phase === "Failed" || status?.phase === "Succeeded";
  if (hasEnded && (spec?.restartPolicy ?? "Always") === "Always") return true;
  // A webhook may have rewritten the images, so they are compared only if the draft has changed.
  if (hasSameHash(live, body)) return false;
  const images = new Map(spec?.containers.map(({ name, image }) => [name, image]));
  return (body as Partial<Pod>).spec?.containers.some(({ name, image }) => images.get(name) !== image) ?? false;
}
