import { useEffect, useMemo, useState } from "preact/hooks";
import { type OutlineTree, indexOutline } from "../../src/core/outline/tree.ts";
import { parseJson, stringifyJson } from "../../src/resource/formats/json-text.ts";
import type { ChartAnswer } from "../protocol/chart.ts";
import type { KindEntry, Messages } from "../protocol/views.ts";
import { formatQuery } from "./route.ts";

/** Calls the server's API, with a POST if there is a `body`. Throws the server's message if it refuses. */
export async function callApi<T>(path: string, body?: object): Promise<T> {
  const post = body && { method: "POST", headers: { "content-type": "application/json" }, body: stringifyJson(body) };
  const response = await fetch(`api/${path}`, post).catch(() => {
    throw new Error("The visualizer's server does not answer.");
  });
  if (!response.ok) throw new Error(await response.text());
  return parseJson(await response.text()) as T;
}

export interface Stream extends Partial<Messages> {
  /** `refused` is final: the server has been restarted, and has another token. */
  link: "connecting" | "open" | "lost" | "refused";
}

/**
 * Returns the latest messages that the server streams for a query. The last view is kept when the query changes but the
 * `topic` does not, so that typing in a filter does not blank the page.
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

export interface LoadedChart extends ChartAnswer {
  kind: KindEntry;
  tree: OutlineTree | undefined;
}

/** Fetches a kind's chart. Until that has arrived, the result has neither a layout nor a problem. */
export function useChart(kind: KindEntry): LoadedChart {
  const { id, revision } = kind;
  const [answer, setAnswer] = useState<ChartAnswer>({});
  useEffect(() => {
    let wanted = true;
    void callApi<ChartAnswer>(`chart?${formatQuery({ kind: id })}`)
      .catch((error: Error) => ({ problem: error.message }))
      .then((found) => wanted && setAnswer(found));
    return () => {
      wanted = false;
    };
  }, [id, revision]);
  const tree = useMemo(() => answer.outline && indexOutline(answer.outline), [answer]);
  return { ...answer, kind, tree };
}
