import { expect, test, vi } from "vitest";
import { parseAddress } from "../../src/cli/flags/parse.ts";
import { createProgram } from "../../src/cli/program.ts";

/** The options that `run` would get. Nothing is run, and no port is opened. */
async function optionsOf(line: string) {
  const program = createProgram();
  const run = program.commands.find((command) => command.name() === "run")!;
  run
    .exitOverride()
    .configureOutput({ writeErr: () => {} })
    .action(() => {});
  run.parse([...line.split(" "), "ansible"], { from: "user" });
  expect(run.args).toEqual(["ansible"]);
  return run.opts();
}

test("a bare port means all interfaces inside a Pod, and loopback elsewhere", () => {
  const hosts = () =>
    [":6789", "127.0.0.1:6789", "[::1]:6789", "0"].map(parseAddress).map((address) => address && address.host);
  vi.stubEnv("KUBERNETES_SERVICE_HOST", undefined);
  expect(hosts()).toEqual(["127.0.0.1", "127.0.0.1", "::1", false]);
  vi.stubEnv("KUBERNETES_SERVICE_HOST", "192.0.2.1");
  expect(hosts()).toEqual(["0.0.0.0", "127.0.0.1", "::1", false]);
});

test.for<[string, object]>([
  ["--leader-elect", { leaderElect: true }],
  ["--leader-elect=true", { leaderElect: true }],
  ["--leader-elect=False", { leaderElect: false }],
  ["--enable-leader-election --leader-elect-resource-lock=configmapsleases", { leaderElect: true }],
  ["--enable-leader-election=false", { leaderElect: false }],
  ["--metrics-addr=127.0.0.1:8080", { metricsBindAddress: { host: "127.0.0.1", port: 8080 } }],
  [
    "--metrics-secure --metrics-require-rbac=1 --enable-http2=false",
    { metricsSecure: true, metricsRequireRbac: true, enableHttp2: false },
  ],
  ["--zap-log-level=error --zap-stacktrace-level=panic", { logLevel: "error" }],
  ["--zap-log-level 2", { logLevel: "debug" }],
  ["--zap-log-level=debug --log-level=warn", { logLevel: "warn" }],
  ["--zap-devel", { logLevel: "debug", zapEncoder: "console" }],
  ["--zap-devel --zap-log-level=info --zap-encoder=json", { logLevel: "info", zapEncoder: "json" }],
  ["--zap-devel=false --zap-time-encoding=epoch", { logLevel: "info", zapTimeEncoding: "epoch" }],
])("%s", async ([line, options]) => {
  expect(await optionsOf(line)).toMatchObject(options);
});

test.for(["--zap-log-level=loud", "--zap-log-level=0", "--zap-encoder=xml", "--leader-elect=maybe"])(
  "%s is refused",
  async (line) => {
    await expect(optionsOf(line)).rejects.toThrow(line.split("=")[0]);
  },
);
