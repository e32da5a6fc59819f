import { execFileSync, spawn, spawnSync } from "node:child_process";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import type { IncomingMessage } from "node:http";
import { request } from "node:https";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { beforeAll, beforeEach, describe, expect, it, onTestFinished, vi } from "vitest";
import { type LocalControlPlane, startControlPlane } from "../../../src/testing/control-plane/control-plane.ts";

type Access = Pick<LocalControlPlane, "server" | "token" | "caFile">;

const CONFIG_MAPS = "/api/v1/namespaces/default/configmaps";

async function call({ server, token, caFile }: Access, method: string, path: string, body?: object) {
  const headers = { "content-type": "application/json", ...(token && { authorization: `Bearer ${token}` }) };
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    request(server + path, { method, headers, ca: readFileSync(caFile), agent: false }, resolve)
      .on("error", reject)
      .end(JSON.stringify(body));
  });
  return { status: response.statusCode, body: (await json(response)) as any };
}

/** Every program, watchdog and janitor of a control plane has its folder on its command line. */
function processesOf(folder: string) {
  return execFileSync("ps", ["-A", "-ww", "-o", "pid=,args="], { encoding: "utf8" })
    .split("\n")
    .filter((line) => line.includes(folder))
    .map((line) => ({ pid: Number.parseInt(line, 10), command: line.trim().split(/\s+/)[1] ?? "", line }));
}

/** The IP address of each TCP socket on which a process listens. */
function listeningAddresses(pid: number) {
  if (process.platform === "darwin") {
    const { stdout } = spawnSync("lsof", ["-nP", "-a", `-p${pid}`, "-iTCP", "-sTCP:LISTEN", "-Fn"]);
    return [...String(stdout).matchAll(/^n(.*):\d+$/gm)].map(([, address]) => address);
  }
  // Not every Linux has lsof. In /proc, state 0A is LISTEN, and an address is hexadecimal with its bytes reversed.
  const open = String(spawnSync("ls", ["-l", `/proc/${pid}/fd`]).stdout);
  return ["/proc/net/tcp", "/proc/net/tcp6"]
    .filter((table) => existsSync(table))
    .flatMap((table) => readFileSync(table, "utf8").split("\n"))
    .map((row) => row.trim().split(/\s+/))
    .filter((row) => row[3] === "0A" && open.includes(`socket:[${row[9]}]`))
    .map(([, local = ""]) => Buffer.from(local.slice(0, -5), "hex").reverse().join("."));
}

describe("a running control plane", () => {
  let plane: LocalControlPlane;
  let folder: string;

  beforeAll(async () => {
    plane = await startControlPlane();
    folder = dirname(plane.kubeconfig);
    return () => plane.stop();
  });

  it("serves kubectl through a kubeconfig in a private folder", () => {
    const args = ["--kubeconfig", plane.kubeconfig, "--cache-dir", folder, "get", "namespace", "default", "-o", "name"];
    expect(execFileSync(plane.kubectl ?? "kubectl", args, { encoding: "utf8" })).toBe("namespace/default\n");
    expect(statSync(folder).mode & 0o777).toBe(0o700);
  });

  it("refuses a wrong token, and no token", async () => {
    expect((await call({ ...plane, token: "wrong" }, "GET", CONFIG_MAPS)).status).toBe(401);
    expect((await call({ ...plane, token: "" }, "GET", CONFIG_MAPS)).status).toBe(403);
  });

  it("has one port, on 127.0.0.1, and keeps the sockets of etcd in its private folder", () => {
    const addresses = processesOf(folder).flatMap(({ pid }) => listeningAddresses(pid));
    expect(addresses).toEqual(["127.0.0.1"]);
    expect(["etcd:2379", "etcd:2380"].map((name) => statSync(join(folder, name)).isSocket())).toEqual([true, true]);
  });

  it("deletes a dependent with its owner exactly if it says that it collects garbage", async () => {
    const owner = await call(plane, "POST", CONFIG_MAPS, { metadata: { name: "owner" } });
    const ownerReferences = [{ apiVersion: "v1", kind: "ConfigMap", name: "owner", uid: owner.body.metadata.uid }];
    const dependent = await call(plane, "POST", CONFIG_MAPS, { metadata: { name: "dependent", ownerReferences } });
    expect(dependent.status).toBe(201);
    await call(plane, "DELETE", `${CONFIG_MAPS}/owner`);
    await expect
      .poll(async () => (await call(plane, "GET", `${CONFIG_MAPS}/dependent`)).status)
      .toBe(plane.collectsGarbage ? 404 : 200);
  });

  it("keeps its data and address over a restart of the API server, which is no death", async () => {
    const apiServer = () => processesOf(folder).find(({ command }) => command.endsWith("kube-apiserver"))?.pid;
    const created = await call(plane, "POST", CONFIG_MAPS, { metadata: { name: "kept" } });
    const before = apiServer();
    await plane.restartApiServer();

    expect(apiServer()).not.toBe(before);
    expect((await call(plane, "GET", `${CONFIG_MAPS}/kept`)).body).toEqual(created.body);
    expect(await Promise.race([plane.exited, Promise.resolve("running")])).toBe("running");
  });

  it("runs beside another, which survives Ctrl-C but not kill -9 of the process that started it", async () => {
    const module = fileURLToPath(new URL("../../../src/testing/control-plane/control-plane.ts", import.meta.url));
    const script = `
      process.on("SIGINT", () => console.log("interrupted"));
      const { createJiti } = await import("jiti");
      const { startControlPlane } = await createJiti(import.meta.url).import(${JSON.stringify(module)});
      console.log(JSON.stringify(await startControlPlane()));`;
    // In a process group of its own, as a shell would put it.
    const starter = spawn(process.execPath, ["--input-type=module", "-e", script], {
      detached: true,
      stdio: ["ignore", "pipe", "inherit"],
    });
    onTestFinished(() => void starter.kill("SIGKILL"));
    const lines = createInterface(starter.stdout)[Symbol.asyncIterator]();
    const other: Access = JSON.parse((await lines.next()).value);
    const otherFolder = dirname(other.caFile);

    process.kill(-starter.pid!, "SIGINT");
    expect((await lines.next()).value).toBe("interrupted");
    expect((await call(other, "POST", CONFIG_MAPS, { metadata: { name: "elsewhere" } })).status).toBe(201);
    expect((await call(plane, "GET", `${CONFIG_MAPS}/elsewhere`)).status).toBe(404);
    expect(processesOf(otherFolder)).toHaveLength(processesOf(folder).length);

    starter.kill("SIGKILL");
    await expect.poll(() => processesOf(otherFolder)).toEqual([]);
    expect(existsSync(otherFolder)).toBe(false);
  });

  it("reports a program that dies, with its log", async () => {
    const etcd = processesOf(folder).find(({ command }) => command.endsWith("etcd"));
    process.kill(etcd!.pid, "SIGKILL");
    expect((await plane.exited).message).toMatch(/etcd was killed by SIGKILL. Its log ends:\n./);
  });

  it("leaves nothing after stop, which may be repeated", async () => {
    await Promise.all([plane.stop(), plane.stop()]);
    await plane.stop();
    await expect(plane.restartApiServer()).rejects.toThrow("control plane");
    expect(processesOf(folder)).toEqual([]);
    expect(existsSync(folder)).toBe(false);
  });
});

describe("a start that does not finish", () => {
  let root: string;

  beforeEach(() => {
    root = mkdtempSync(join(tmpdir(), "control-plane-test-"));
    mkdirSync(join(root, "tmp"));
    vi.stubEnv("TMPDIR", join(root, "tmp"));
    return () => {
      vi.unstubAllEnvs();
      rmSync(root, { recursive: true });
    };
  });

  const HANG = "while :; do /bin/sleep 1; done";

  function assets(etcd: string, apiServer: string) {
    writeFileSync(join(root, "etcd"), `#!/bin/sh\n${etcd}`, { mode: 0o755 });
    writeFileSync(join(root, "kube-apiserver"), `#!/bin/sh\n${apiServer}`, { mode: 0o755 });
    return { KUBEBUILDER_ASSETS: root };
  }

  const leftovers = () => [...processesOf(root), ...readdirSync(join(root, "tmp"))];

  it("says which program failed and why, and cleans up", async () => {
    const env = assets(HANG, "echo unknown flag >&2; exit 2");
    await expect(startControlPlane({ env })).rejects.toThrow(
      "kube-apiserver exited with code 2. Its log ends:\nunknown flag",
    );
    await expect.poll(leftovers).toEqual([]);
  });

  it("tries other ports when one is taken, but not for ever", async () => {
    const env = assets(`echo >> '${root}/tries'; echo bind: address already in use; exit 1`, HANG);
    await expect(startControlPlane({ env })).rejects.toThrow("address already in use");
    expect(readFileSync(join(root, "tries"), "utf8")).toBe("\n\n\n");
  });

  it("cleans up when aborted", async () => {
    const abort = new AbortController();
    const starting = startControlPlane({ env: assets(HANG, `: > '${root}/started'; ${HANG}`), signal: abort.signal });
    await expect.poll(() => existsSync(join(root, "started"))).toBe(true);
    abort.abort(new Error("enough"));
    await expect(starting).rejects.toThrow(/^enough$/);
    await expect.poll(leftovers).toEqual([]);
  });

  it("explains that Windows is not supported", async () => {
    const platform = vi.spyOn(process, "platform", "get").mockReturnValue("win32");
    onTestFinished(() => platform.mockRestore());
    await expect(startControlPlane({ env: assets("exit 1", "exit 1") })).rejects.toThrow("On Windows, use WSL");
  });
});
