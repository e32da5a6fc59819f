import type { Kind, KubeObject } from "../../resource/object.ts";
import { hasSameHash } from "./applied.ts";
import type { ApplyBody } from "./apply-body.ts";

/** Names the span that last changed an object, so that the object's own controller can continue the trace. */
export const TRACEPARENT_ANNOTATION = "kubactor.dev/traceparent";

/**
 * Adds the annotation to a body that is about to be written anyway. It is no part of the body's hash, so it never makes
 * a child look changed. Only a kind from `defineResource` gets it: no other has a machine to read it, and a Deployment
 * would count it as a change.
 */
export function withTraceparent(
  kind: Kind & { definition?: unknown },
  body: ApplyBody,
  live: KubeObject | undefined,
  traceparent: string | undefined,
): ApplyBody {
  if (traceparent === undefined || kind.definition === undefined) return body;
  // The server may find that a repeated apply changes nothing. A new value would turn that into a write.
  const value = live && hasSameHash(live, body) ? live.metadata.annotations?.[TRACEPARENT_ANNOTATION] : traceparent;
  if (value === undefined) return body;
  const annotations = { ...body.metadata.annotations, [TRACEPARENT_ANNOTATION]: value };
  return { ...body, metadata: { ...body.metadata, annotations } };
}
