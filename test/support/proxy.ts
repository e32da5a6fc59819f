import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";

export interface Seen {
  method: string;
  url: string;
  body: string;
  accept: string | undefined;
  watch: boolean;
  at: number;
}

export interface Exchange extends Seen {
  /** Sends the request to the real server, and its answer back. */
  pass(): Promise<void>;
  /** Sends the request to the real server, and cuts the connection instead of answering. */
  loseAnswer(): Promise<void>;
  /** Sends the request to the real server, and answers only when `gate` resolves. */
  delayAnswer(gate: () => Promise<unknown>): Promise<void>;
  answer(status: number, headers?: Record<string, string>): void;
  /** Accepts a watch, and ends it with no event. */
  answerEmpty(): void;
  cut(): void;
}

type Rule = { matches: (seen: Seen) => boolean; handle: (exchange: Exchange) => unknown; left: number };

export const isWrite = ({ method, url }: Seen) =>
  method !== "GET" && !url.includes("dryRun") && !url.includes("/events") && !url.includes("/selfsubject");
export const isStatusWrite = (seen: Seen) => isWrite(seen) && seen.url.includes("/status");

/** A proxy on loopback in front of the real API server, which records requests and injects faults. */
export async function startProxy(upstream: { server: string; caFile: string }) {
  const agent = new https.Agent({ ca: readFileSync(upstream.caFile), keepAlive: true });
  const requests: Seen[] = [];
  const rules: Rule[] = [];
  const watches = new Set<{ url: string; from: http.IncomingMessage; to: http.ServerResponse; isSilenced?: boolean }>();
  /** The answers to the requests that a rule is holding back. */
  const held = new Set<http.ServerResponse>();

  const server = http.createServer((request, response) => {
    serve(request, response).catch(() => response.destroy());
  });

  async function serve(request: http.IncomingMessage, response: http.ServerResponse) {
    const { method = "GET", url = "/", headers } = request;
    const { accept } = headers;
    const seen = { method, url, accept, body: await text(request), watch: url.includes("watch=1"), at: Date.now() };
    requests.push(seen);
    const forward = async () => {
      held.delete(response);
      const outgoing = https.request(upstream.server + url, {
        method,
        agent,
        headers: { ...headers, host: "127.0.0.1" },
      });
      outgoing.on("error", () => response.destroy());
      return (await once(outgoing.end(seen.body), "response"))[0] as http.IncomingMessage;
    };
    const relay = (from: http.IncomingMessage) => {
      const watch = { url, from, to: response };
      if (seen.watch) watches.add(watch);
      response.on("close", () => watches.delete(watch) && from.destroy());
      response.writeHead(from.statusCode ?? 500, from.headers).flushHeaders();
      from.on("error", () => response.destroy()).pipe(response);
    };
    const exchange: Exchange = {
      ...seen,
      pass: async () => relay(await forward()),
      loseAnswer: async () => {
        await text(await forward());
        response.destroy();
      },
      delayAnswer: async (gate) => {
        const from = await forward();
        held.add(response);
        await gate();
        held.delete(response);
        relay(from);
      },
      answer: (code, extra) => {
        const status = { kind: "Status", code, message: `injected ${code}` };
        response.writeHead(code, { "content-type": "application/json", ...extra }).end(JSON.stringify(status));
      },
      answerEmpty: () => void response.writeHead(200).end(),
      cut: () => response.destroy(),
    };
    const rule = rules.find(({ matches, left }) => left > 0 && matches(seen));
    if (!rule) return exchange.pass();
    rule.left--;
    held.add(response);
    await rule.handle(exchange);
  }

  await once(server.listen(0, "127.0.0.1"), "listening");
  const open = (part: string) => [...watches].filter(({ url }) => url.includes(part));
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    requests,
    writes: () => requests.filter(isWrite),
    held: () => [...held].filter((response) => !response.writableEnded && !response.destroyed).length,
    isSilenced: (part: string) => open(part).some(({ isSilenced }) => isSilenced),
    watching: (part: string) => open(part).length,
    /** Hands the next `times` matching requests to `handle`. Returns the function that ends the rule. */
    intercept(matches: Rule["matches"], handle: Rule["handle"], times = Infinity) {
      const rule = { matches, handle, left: times };
      rules.push(rule);
      return () => void (rule.left = 0);
    },
    /** Leaves the open watches connected but silent. Returns the function that lets through what piled up. */
    silence(part: string) {
      const silenced = open(part);
      for (const watch of silenced) {
        watch.isSilenced = true;
        watch.from.unpipe(watch.to);
      }
      return () => {
        for (const watch of silenced) {
          watch.isSilenced = false;
          watch.from.pipe(watch.to);
        }
      };
    },
    /** Ends the open watches as the server does when their version is too old. */
    expire(part: string) {
      const gone = { type: "ERROR", object: { kind: "Status", code: 410, reason: "Expired", message: "too old" } };
      for (const { from, to } of open(part)) {
        from.unpipe(to);
        to.end(`${JSON.stringify(gone)}\n`);
      }
    },
    cutAll: () => server.closeAllConnections(),
    close() {
      server.close();
      server.closeAllConnections();
      agent.destroy();
    },
  };
}

export type Proxy = Awaited<ReturnType<typeof startProxy>>;
