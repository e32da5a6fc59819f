import { z } from "zod";
import { isRecord } from "../../resource/object.ts";
import { parseTraceparent } from "./span-factory.ts";

// docs/checkpoint.md describes this format. A span is sent only when it ends, so what has begun is kept as data, and
// whichever process sees it end can send it.

/** The span of an active state. */
export interface StateSpan {
  /** The path of the child machine that has the state, if it is not the controller's own. */
  machine?: string | undefined;
  state: string;
  id: string;
  parentId: string;
  since: number;
}

/** The span that covers an actor's work, from the event that began it until the machine settles. */
export interface RootSpan {
  traceparent: string;
  event: string;
  since: number;
  /** The span of the owner or the sender that caused the work. */
  parent?: string | undefined;
  /** The root span that was cut short when this one began. */
  follows?: string | undefined;
}

/** `status.machine.trace`. */
export interface StoredTrace {
  root?: RootSpan | undefined;
  /** Each comes after the span of its parent state. */
  states?: readonly StateSpan[] | undefined;
  /** The object's annotation when the machine last took a change. An annotation causes only one trace. */
  taken?: string | undefined;
}

/** How many active states have spans. This bounds what tracing adds to a checkpoint. */
export const MAX_STATE_SPANS = 100;

const traceparent = z.string().refine((text) => parseTraceparent(text) !== undefined);
const spanId = z.string().regex(/^[0-9a-f]{16}$/);
const time = z.number().min(0).max(8.64e15);

const schema = z.object({
  root: z
    .object({
      traceparent,
      event: z.string(),
      since: time,
      parent: traceparent.optional(),
      follows: traceparent.optional(),
    })
    .optional(),
  states: z
    .array(z.object({ machine: z.string().optional(), state: z.string(), id: spanId, parentId: spanId, since: time }))
    .max(MAX_STATE_SPANS)
    .optional(),
  taken: traceparent.optional(),
});

/** No machine depends on its trace, so a damaged one counts as none. */
export function readTrace(checkpoint: unknown): StoredTrace {
  return (isRecord(checkpoint) && checkpoint.trace !== undefined && schema.safeParse(checkpoint.trace).data) || {};
}
