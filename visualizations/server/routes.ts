import { readFile } from "node:fs/promises";
import { type Context, Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import { streamSSE } from "hono/streaming";
import { getMimeType } from "hono/utils/mime";
import { catchError, distinctUntilChanged, map, merge, type Observable, of } from "rxjs";
import { z } from "zod";
import { explainError } from "../../src/kube/errors.ts";
import { describeIssues, messageOf } from "../../src/resource/errors.ts";
import { parseJson, stringifyJson } from "../../src/resource/formats/json-text.ts";
import { MOST_SELECTED } from "../protocol/selection.ts";
import type { Messages } from "../protocol/views.ts";
import type { VisualizerBackend, ViewQuery } from "./backend.ts";
import { addChartRoutes } from "./chart-routes.ts";
import { guard } from "./guard.ts";
import { movesSchema } from "./simulation/moves.ts";

const PAGE = new URL("../../visualizations/page/", import.meta.url);
const LARGEST_BODY = 256 * 1024;

const objectSchema = z.strictObject({ name: z.string(), namespace: z.string().optional(), uid: z.string().min(1) });
const pauseSchema = objectSchema.extend({ kind: z.string(), paused: z.boolean() });
const selectionSchema = z.strictObject({
  kind: z.string(),
  objects: z.array(objectSchema).max(MOST_SELECTED),
  command: z.string().max(128).optional(),
});
const commandSchema = objectSchema.extend({
  kind: z.string(),
  ifGeneration: z.int().optional(),
  type: z.string().max(128),
  data: z.unknown().optional(),
});

/** Creates the visualizer's HTTP routes: the page's files, and the API that the page calls. All are under `token`. */
export function createApp(backend: VisualizerBackend, token: string): Hono {
  const app = new Hono();
  app.use(guard(token));
  app.use(
    bodyLimit({
      maxSize: LARGEST_BODY,
      onError: (c) => c.text(`A request may take ${LARGEST_BODY / 1024} KiB.`, 413, { connection: "close" }),
    }),
  );
  app.onError((error, c) => c.text(explainError(error), 422));

  app.get("/:token", (c) => c.redirect(`/${token}/`));
  app.get("/:token/", (c) => sendFile(c, "index.html"));
  app.get("/:token/assets/:name{[\\w-]+\\.\\w+}", (c) => sendFile(c, `assets/${c.req.param("name")}`));

  app.get("/:token/api/stream", (c) => {
    const query = c.req.query() as Partial<ViewQuery>;
    const { kind } = query;
    const view = kind === undefined ? backend.trouble?.(query.namespace) : backend.view?.({ ...query, kind });
    return sendStream(c, merge(toMessages("catalog", backend.catalog()), view ? toMessages("view", view) : of()));
  });
  addChartRoutes(app, backend);
  app.post("/:token/api/review", async (c) => {
    if (!backend.review) return c.text("A simulation stores no texts.", 404);
    return sendJson(c, await backend.review(parseJson(await c.req.text())));
  });
  app.get("/:token/api/matching", (c) => {
    if (!backend.listMatching) return c.notFound();
    return sendJson(c, backend.listMatching({ kind: "", ...c.req.query() }));
  });
  app.post("/:token/api/selection", async (c) => {
    if (!backend.reviewSelection || !backend.command) return c.text("This visualizer is read-only.", 403);
    return sendJson(c, await backend.reviewSelection(await readBody(c, selectionSchema), c.req.raw.signal));
  });
  app.post("/:token/api/pause", async (c) => {
    if (!backend.pause) return c.text("This visualizer is read-only.", 403);
    await backend.pause(await readBody(c, pauseSchema));
    return sendJson(c, {});
  });
  app.post("/:token/api/command", async (c) => {
    if (!backend.command) return c.text("This visualizer is read-only.", 403);
    return sendJson(c, await backend.command(await readBody(c, commandSchema), c.req.raw.signal));
  });
  app.post("/:token/api/simulate", async (c) => {
    if (!backend.simulate) return c.notFound();
    const { kind, moves } = await readBody(c, z.object({ kind: z.string(), moves: movesSchema }));
    return sendJson(c, await backend.simulate(kind, moves));
  });
  return app;
}

async function sendFile(c: Context, name: string): Promise<Response> {
  const content = await readFile(new URL(name, PAGE)).catch(() => undefined);
  return content ? c.body(new Uint8Array(content), 200, { "content-type": getMimeType(name) ?? "" }) : c.notFound();
}

/** An object may hold a 64-bit integer as a `bigint`, on which Hono's `c.json` would throw. */
function sendJson(c: Context, value: unknown): Response {
  return c.body(stringifyJson(value), 200, { "content-type": "application/json" });
}

async function readBody<T>(c: Context, schema: z.ZodType<T>): Promise<T> {
  const parsed = schema.safeParse(parseJson(await c.req.text()));
  if (!parsed.success) throw new Error(describeIssues("request", parsed.error));
  return parsed.data;
}

interface StreamMessage {
  event: keyof Messages;
  data: string;
}

function toMessages<K extends keyof Messages>(event: K, values: Observable<Messages[K]>): Observable<StreamMessage> {
  return values.pipe(
    map((value) => stringifyJson(value)),
    distinctUntilChanged(),
    map((data): StreamMessage => ({ event, data })),
    catchError((error: unknown) => of<StreamMessage>({ event: "failure", data: JSON.stringify(messageOf(error)) })),
  );
}

/** Sends server-sent events. Each message replaces the last of its name, so a slow reader is sent only the latest. */
function sendStream(c: Context, source: Observable<StreamMessage>): Response {
  return streamSSE(c, async (out) => {
    const waiting = new Map<string, StreamMessage>();
    let wake = (): void => {};
    const subscription = source.subscribe((message) => {
      waiting.set(message.event, message);
      wake();
    });
    out.onAbort(() => wake());
    while (!out.aborted) {
      if (waiting.size === 0) await new Promise<void>((resolve) => (wake = resolve));
      for (const [event, message] of waiting) {
        waiting.delete(event);
        await out.writeSSE({ ...message, retry: 1000 });
      }
    }
    subscription.unsubscribe();
  });
}
