import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer, type ServerResponse } from "node:http";
import { type AddressInfo, connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { create } from "tar";
import { beforeEach, describe, expect, it, onTestFinished } from "vitest";
import { stringify } from "yaml";
import { findBinaries } from "../../../src/testing/control-plane/binaries.ts";
import { PLATFORM } from "../../../src/testing/control-plane/fetcher.ts";

let root: string;
let mirror: string;
let routes: Record<string, (response: ServerResponse) => void>;
let requests: string[];
let progress: string[];

beforeEach(async () => {
  root = mkdtempSync(join(tmpdir(), "binaries-test-"));
  routes = {};
  requests = [];
  progress = [];
  const server = createServer(({ url = "" }, response) => {
    requests.push(url);
    (routes[url] ?? (() => response.writeHead(404).end()))(response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  mirror = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return () => {
    server.close().closeAllConnections();
    rmSync(root, { recursive: true });
  };
});

/** Every call names the test's own mirror and cache, so none can reach the network or the user's cache. */
function find(env: NodeJS.ProcessEnv = {}, signal = new AbortController().signal) {
  return findBinaries({
    env: { XDG_CACHE_HOME: join(root, "cache"), KUBACTOR_ENVTEST_INDEX: `${mirror}/index.yaml`, ...env },
    signal,
    onProgress: (line) => progress.push(line),
  });
}

function programs(name: string, files: string[], script = "") {
  const folder = join(root, name);
  mkdirSync(folder, { recursive: true });
  for (const file of files) writeFileSync(join(folder, file), `#!/bin/sh\n${script}`, { mode: 0o755 });
  return folder;
}

const cached = () => readdirSync(join(root, "cache", "kubactor"));

describe("programs that the user has", () => {
  it("come from KUBEBUILDER_ASSETS before PATH, which may add the optional ones", async () => {
    const assets = programs("assets", ["etcd", "kube-apiserver"]);
    const path = programs("path", ["etcd", "kube-apiserver", "kubectl"]);
    expect(await find({ KUBEBUILDER_ASSETS: assets, PATH: path })).toEqual({
      etcd: join(assets, "etcd"),
      apiServer: join(assets, "kube-apiserver"),
      controllerManager: undefined,
      kubectl: join(path, "kubectl"),
    });
  });

  it("must be in KUBEBUILDER_ASSETS if it is set", async () => {
    const env = {
      KUBEBUILDER_ASSETS: programs("assets", ["etcd"]),
      PATH: programs("path", ["etcd", "kube-apiserver"]),
    };
    await expect(find(env)).rejects.toThrow(/KUBEBUILDER_ASSETS names .*assets, which lacks/);
  });

  it("may be spread over PATH", async () => {
    const [one, two] = [programs("one", ["etcd"]), programs("two", ["kube-apiserver"])];
    expect(await find({ PATH: `${one}:${two}` })).toMatchObject({
      etcd: join(one, "etcd"),
      apiServer: join(two, "kube-apiserver"),
    });
    expect(requests).toEqual([]);
  });
});

describe("fetching from conda-forge", () => {
  it("asks that channel alone, once, and keeps only the control plane's programs", async () => {
    const packages = programs("packages", ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "kubelet"]);
    const script = `echo "$@" >> '${root}/calls'; /bin/mkdir "$4"; /bin/cp -R '${packages}' "$4/bin"`;
    const env = { PATH: programs("path", ["mamba"], script) };
    const first = await find(env);

    expect(await find(env)).toEqual(first);
    expect(await find()).toEqual(first);
    expect(readFileSync(join(root, "calls"), "utf8")).toMatch(
      /^create .* --override-channels --channel conda-forge kubernetes-server=1.34 kubernetes-client=1.34 etcd\n$/,
    );
    expect(readdirSync(join(first.etcd, ".."))).toEqual([
      "etcd",
      "kube-apiserver",
      "kube-controller-manager",
      "kubectl",
    ]);
  });

  it("reports the installer's own words, and caches nothing, when it fails", async () => {
    const PATH = programs("path", ["conda"], "echo nothing provides etcd >&2; exit 1");
    await expect(find({ PATH })).rejects.toThrow(
      /conda exited with code 1.*nothing provides etcd.*KUBEBUILDER_ASSETS/s,
    );
    expect(cached()).toEqual([]);
  });

  it("stops the installer when aborted", async () => {
    const PATH = programs("path", ["micromamba"], `echo $$ > '${root}/pid'; exec /bin/sleep 600`);
    const abort = new AbortController();
    const finding = find({ PATH }, abort.signal);
    const pid = () => Number(readFileSync(join(root, "pid"), "utf8"));
    await expect.poll(pid).toBeGreaterThan(0);
    abort.abort(new Error("enough"));

    await expect(finding).rejects.toThrow(/^enough$/);
    expect(() => process.kill(pid(), 0)).toThrow("ESRCH");
    expect(cached()).toEqual([]);
  });
});

describe("fetching an envtest bundle", () => {
  function publish({ files = ["etcd", "kube-apiserver", "kubectl"], platform = PLATFORM, hash = "" } = {}) {
    programs("controller-tools/envtest", files);
    create({ sync: true, gzip: true, cwd: root, file: join(root, "bundle") }, ["controller-tools"]);
    const bundle = readFileSync(join(root, "bundle"));
    const release = (version: string, builtFor = platform) => ({
      [`envtest-${version}-${builtFor}.tar.gz`]: {
        hash: hash || createHash("sha512").update(bundle).digest("hex"),
        selfLink: `${mirror}/${version}`,
      },
    });
    const versions = ["v1.33.0", "v1.34.2", "v1.34.10", "v1.34.9", "v1.34.12-rc.0", "v1.35.0"];
    const releases = Object.fromEntries(versions.map((version) => [version, release(version)]));
    releases["v1.34.11"] = release("v1.34.11", "plan9-mips");
    routes["/index.yaml"] = (response) => response.end(stringify({ releases }));
    routes["/v1.34.10"] = (response) => response.end(bundle);
    return bundle;
  }

  it("takes the newest 1.34 release for the platform, and then uses the cache", async () => {
    publish();
    const folder = join(root, "cache", "kubactor", `envtest-1.34-${PLATFORM}`);
    const expected = {
      etcd: join(folder, "etcd"),
      apiServer: join(folder, "kube-apiserver"),
      controllerManager: undefined,
      kubectl: join(folder, "kubectl"),
    };
    expect(await find()).toEqual(expected);
    expect(await find()).toEqual(expected);
    expect(requests).toEqual(["/index.yaml", "/v1.34.10"]);
    expect(progress).toEqual([expect.stringContaining(folder), `Downloading ${mirror}/v1.34.10`]);
  });

  /** A proxy that leads every tunnel to the test's mirror, or else refuses it or never answers. */
  async function startProxy(answer: "200 OK" | "403 Forbidden" | "none") {
    const tunnels: (string | undefined)[] = [];
    const proxy = createServer().on("connect", ({ url }, socket) => {
      tunnels.push(url);
      onTestFinished(() => void socket.destroy());
      if (answer !== "none") socket.write(`HTTP/1.1 ${answer}\r\n\r\n`);
      if (answer === "200 OK") pipeline(socket, connect(Number(new URL(mirror).port), "127.0.0.1"), socket, () => {});
    });
    await once(proxy.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void proxy.close());
    return { tunnels, url: `http://127.0.0.1:${(proxy.address() as AddressInfo).port}` };
  }

  it("asks for each address, also after a redirect, whether it goes through the proxy", async () => {
    const bundle = publish();
    routes["/v1.34.10"] = (response) => response.writeHead(302, { location: "http://files.test/bundle" }).end();
    routes["/bundle"] = (response) => response.end(bundle);
    const proxy = await startProxy("200 OK");
    const env = { KUBACTOR_ENVTEST_INDEX: "http://index.test/index.yaml", HTTP_PROXY: proxy.url };
    await expect(find(env)).resolves.toHaveProperty("etcd");
    expect(requests).toEqual(["/index.yaml", "/v1.34.10", "/bundle"]);
    expect(proxy.tunnels).toEqual(["index.test:80", "files.test:80"]);
  });

  it("uses HTTPS_PROXY for HTTPS, and says if the proxy refuses", async () => {
    const proxy = await startProxy("403 Forbidden");
    const env = { KUBACTOR_ENVTEST_INDEX: "https://index.test/", HTTPS_PROXY: proxy.url, NO_PROXY: "other.test" };
    await expect(find(env)).rejects.toThrow("the proxy refused a tunnel to index.test with status 403");
    expect(proxy.tunnels).toEqual(["index.test:443"]);
  });

  it("can be aborted while the proxy is silent", async () => {
    const [proxy, abort] = [await startProxy("none"), new AbortController()];
    const finding = find({ KUBACTOR_ENVTEST_INDEX: "https://index.test/", HTTPS_PROXY: proxy.url }, abort.signal);
    await expect.poll(() => proxy.tunnels).toHaveLength(1);
    abort.abort(new Error("enough"));
    await expect(finding).rejects.toThrow(/^enough$/);
  });

  it("gives up on a loop of redirects", async () => {
    routes["/index.yaml"] = (response) => response.writeHead(301, { location: "/index.yaml" }).end();
    await expect(find()).rejects.toThrow("redirects more than 10 times");
  });

  it("lets several fetches race for one cache", async () => {
    publish();
    const [first, ...others] = await Promise.all([find(), find(), find()]);
    expect(others).toEqual([first, first]);
    expect(cached()).toHaveLength(1);
  });

  it.each([
    ["has the wrong checksum", { hash: "00" }, /does not match the SHA-512/],
    ["is not built for the platform", { platform: "plan9-mips" }, `lists no 1.34 bundle for ${PLATFORM}`],
    ["lacks a program", { files: ["etcd"] }, /lacks an executable etcd or kube-apiserver/],
  ])("caches nothing if the bundle %s", async (_, flaw, message) => {
    publish(flaw);
    await expect(find()).rejects.toThrow(message);
    expect(cached()).toEqual([]);
  });

  it("caches nothing from a cut-off download, and succeeds on the next try", async () => {
    const bundle = publish();
    routes["/v1.34.10"] = (response) => {
      response.writeHead(200, { "content-length": bundle.length });
      response.write(bundle.subarray(0, 50), () => response.destroy());
    };
    await expect(find()).rejects.toThrow(`The download of ${mirror}/v1.34.10 failed`);
    expect(cached()).toEqual([]);

    publish();
    await expect(find()).resolves.toHaveProperty("etcd");
  });

  it("caches nothing from an aborted download", async () => {
    const bundle = publish();
    const abort = new AbortController();
    routes["/v1.34.10"] = (response) => response.write(bundle.subarray(0, 50), () => abort.abort(new Error("enough")));
    await expect(find({}, abort.signal)).rejects.toThrow(/^enough$/);
    expect(cached()).toEqual([]);
  });

  it("names an index that is missing or is something else", async () => {
    await expect(find()).rejects.toThrow(`${mirror}/index.yaml failed: the server answered 404`);
    routes["/index.yaml"] = (response) => response.end("<html>Sign in</html>");
    await expect(find()).rejects.toThrow(`${mirror}/index.yaml is not an index of envtest releases`);
  });

  it("says to delete a cache that has lost a program", async () => {
    publish();
    rmSync((await find()).etcd);
    await expect(find()).rejects.toThrow(/Delete it to have them fetched again/);
  });
});
