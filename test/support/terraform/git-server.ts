import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import type { AddressInfo } from "node:net";
import { dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { onTestFinished } from "vitest";

/** One repository behind Git's own `http-backend`, on loopback. */
export async function startGitServer(folder: string, { tls = false, token }: { tls?: boolean; token?: string } = {}) {
  const repository = join(folder, "repository");
  mkdirSync(repository);
  // With a fixed date, the same pushes give the same commits.
  const date = "2030-01-01T00:00:00Z";
  const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: "1", GIT_AUTHOR_DATE: date, GIT_COMMITTER_DATE: date };
  const git = (...args: string[]) =>
    execFileSync("git", ["-c", "user.name=test", "-c", "user.email=test@example.com", ...args], {
      cwd: repository,
      env,
      encoding: "utf8",
    }).trim();
  git("init", "--quiet", "--initial-branch=main");

  const state = { token, requests: [] as string[], hold: undefined as Promise<unknown> | undefined };
  async function serve(request: http.IncomingMessage, response: http.ServerResponse) {
    state.requests.push(request.url as string);
    const body = await buffer(request);
    await state.hold;
    if (state.token && request.headers.authorization !== `Basic ${btoa(`x-oauth-basic:${state.token}`)}`) {
      return void response.writeHead(401, { "www-authenticate": 'Basic realm="git"' }).end();
    }
    const { pathname, search } = new URL(request.url as string, "http://git");
    const backend = spawn("git", ["http-backend"], {
      env: {
        ...env,
        GIT_PROJECT_ROOT: folder,
        GIT_HTTP_EXPORT_ALL: "1",
        PATH_INFO: pathname,
        QUERY_STRING: search.slice(1),
        REQUEST_METHOD: request.method,
        CONTENT_TYPE: request.headers["content-type"],
        HTTP_CONTENT_ENCODING: request.headers["content-encoding"],
        GIT_PROTOCOL: request.headers["git-protocol"] as string,
      },
    });
    backend.stdin.on("error", () => {}).end(body);
    const answer = await buffer(backend.stdout);
    const split = answer.indexOf("\r\n\r\n");
    const { Status = "200", ...headers } = Object.fromEntries(
      answer
        .toString("utf8", 0, split)
        .split("\r\n")
        .map((line) => line.split(": ")),
    );
    response.writeHead(Number.parseInt(Status), headers).end(answer.subarray(split + 4));
  }

  const [key, caFile] = [join(folder, "git.key"), join(folder, "git.crt")];
  if (tls) {
    const subject = ["-subj", "/CN=git", "-addext", "subjectAltName=IP:127.0.0.1"];
    execFileSync(
      "openssl",
      ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", caFile, ...subject],
      { stdio: "ignore" },
    );
  }
  const server = tls ? https.createServer({ key: readFileSync(key), cert: readFileSync(caFile) }) : http.createServer();
  server.on("request", (request, response) => void serve(request, response).catch(() => response.destroy()));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());

  return {
    url: `${tls ? "https" : "http"}://127.0.0.1:${(server.address() as AddressInfo).port}/repository`,
    caFile,
    state,
    git,
    /** Commits the files, removing those that are `null`, and returns the commit. */
    push(files: Record<string, string | null>) {
      for (const [name, text] of Object.entries(files)) {
        if (text === null) rmSync(join(repository, name));
        else {
          mkdirSync(dirname(join(repository, name)), { recursive: true });
          writeFileSync(join(repository, name), text);
        }
      }
      git("add", "--all");
      git("commit", "--quiet", "--message", "change");
      return git("rev-parse", "HEAD");
    },
  };
}
