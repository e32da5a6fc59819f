import { useEffect, useMemo, useState } from "preact/hooks";
import { type OutlineTree, indexOutline } from "../../src/core/outline/tree.ts";
import { parseJson, stringifyJson } from "../../src/resource/formats/json-text.ts";
import type { ChartAnswer, KindEntry, Messages } from "../protocol.ts";
import { queryOf } from "./route.ts";

/** With a `body` it is a POST. Throws the server's own words if it refuses. */
export async function ask<T>(path: string, body?: object): Promise<T> {
  const post = body && { method: "POST", headers: { "content-type": "application/json" }, body: stringifyJson(body) };
  const response = await fetch(`api/${path}`, post).catch(() => {
    throw new Error("The visualizer's server does not answer.");
  });
  if (!response.ok) throw new Error(await response.text());
  return parseJson(await response.text()) as T;
}

export interface Stream extends Partial<Messages> {
  /** `refused` is for good: the server that answers has another token. */
  link: "connecting" | "open" | "lost" | "refused";
}

/**
 * The latest messages for a query. A view outlasts a change of the query while the `topic` stays, so that typing in a
 * filter does not blank the page.
 */
export function useStream(query: string, topic: string): Stream {
  const [stream, setStream] = useState<Stream & { topic?: string }>({ link: "connecting" });
  const visible = useVisible();
  useEffect(() => {
    // A browser opens six connections to a host, which hidden tabs must not use up.
    if (!visible) return undefined;
    const source = new EventSource(`api/stream?${query}`);
    const update = (changes: Partial<typeof stream>): void => setStream((before) => ({ ...before, ...changes }));
    source.addEventListener("open", () => update({ link: "open", failure: undefined }));
    source.addEventListener("error", () => update({ link: source.readyState === source.CLOSED ? "refused" : "lost" }));
    source.addEventListener("catalog", ({ data }) => update({ catalog: JSON.parse(data) }));
    source.addEventListener("failure", ({ data }) => update({ failure: JSON.parse(data) }));
    source.addEventListener("view", ({ data }) => update({ view: parseJson(data) as Messages["view"], topic }));
    return () => source.close();
  }, [query, topic, visible]);
  return stream.topic === topic ? stream : { ...stream, view: undefined };
}

function useVisible(): boolean {
  const [visible, setVisible] = useState(!document.hidden);
  useEffect(() => {
    const follow = (): void => setVisible(!document.hidden);
    document.addEventListener("visibilitychange", follow);
    return () => document.removeEventListener("visibilitychange", follow);
  }, []);
  return visible;
}

export interface Chart extends ChartAnswer {
  kind: KindEntry;
  tree: OutlineTree | undefined;
}

/** Until it has arrived it has neither a scene nor a problem. */
export function useChart(kind: KindEntry): Chart {
  const { id, revision } = kind;
  const [answer, setAnswer] = useState<ChartAnswer>({});
  useEffect(() => {
    let wanted = true;
    void ask<ChartAnswer>(`chart?${queryOf({ kind: id })}`)
      .catch((error: Error) => ({ problem: error.message }))
      .then((found) => wanted && setAnswer(found));
    return () => {
      wanted = false;
    };
  }, [id, revision]);
  const tree = useMemo(() => answer.outline && indexOutline(answer.outline), [answer]);
  return { ...answer, kind, tree };
}
