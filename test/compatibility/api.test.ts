import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { Extractor, ExtractorConfig } from "@microsoft/api-extractor";
import type { Command } from "commander";
import { expect, onTestFinished, test } from "vitest";
import { StateStore } from "../../machines/terraform/tasks/state-store.ts";
import { BUILT_IN } from "../../src/cli/built-in.ts";
import { addFlags } from "../../src/cli/flags/operator.ts";
import { PACKAGE } from "../../src/cli/package.ts";
import { buildRoutes } from "../../src/cli/run/http-servers.ts";
import { createProgram } from "../../src/cli/program.ts";
import { getCompiled } from "../../src/core/controller.ts";
import { createMetrics } from "../../src/runtime/observability/metrics.ts";
import { ObjectGauges } from "../../src/runtime/observability/object-gauges.ts";
import { registerPermitGauges } from "../../src/runtime/observability/permit-metrics.ts";
import { findWebhookNeeds } from "../../src/runtime/webhooks/needs.ts";
import { buildWebhookRoutes } from "../../src/runtime/webhooks/routes.ts";
import { serveWebhooks } from "../../src/runtime/webhooks/serve-webhooks.ts";
import { createApp } from "../../visualizations/server/routes.ts";
import { builtInControllers, operatorOf } from "../support/built-in.ts";
import { ROOT } from "../support/cli.ts";
import { createCluster } from "../unit/runtime/in-memory.ts";
import { servers } from "./servers.ts";

// `npm run reports` renews these reports. A line that goes or changes breaks someone's program.

const report = (name: string, lines: string[]) =>
  expect(`${lines.join("\n")}\n`).toMatchFileSnapshot(`${ROOT}compatibility/${name}`);

test("the public types are as reported", async () => {
  const folder = mkdtempSync(`${ROOT}dist/report-`);
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  const entries = Object.entries((PACKAGE as any).exports as Record<string, string>).filter(([, file]) =>
    file.endsWith(".js"),
  );
  // One file for all entry points, so that a type that several of them use stands once.
  const [main, ...others] = entries.map(([name, file]) => [name.slice(2), ROOT + file.slice(2)]);
  const exports = [
    `export * from "${main![1]}";`,
    ...others.map(([name, file]) => `export * as ${name} from "${file}";`),
  ];
  writeFileSync(`${folder}/index.d.ts`, exports.join("\n"));
  const compilerOptions = { module: "nodenext", strict: true, skipLibCheck: true, types: ["node"] };
  const config = ExtractorConfig.prepare({
    configObjectFullPath: undefined,
    packageJsonFullPath: `${ROOT}package.json`,
    configObject: {
      projectFolder: folder,
      mainEntryPointFilePath: `${folder}/index.d.ts`,
      compiler: { overrideTsconfig: { compilerOptions, files: [`${folder}/index.d.ts`] } },
      apiReport: { enabled: true, includeForgottenExports: true, reportFolder: folder, reportTempFolder: folder },
      newlineKind: "lf",
    },
  });
  Extractor.invoke(config, { localBuild: true, messageCallback: (message) => (message.handled = true) });
  const [, types = ""] = /```ts\n([^]*)```/.exec(readFileSync(`${folder}/kubactor.api.md`, "utf8")) ?? [];
  await report(
    "types.txt",
    types.split("\n").filter((line) => !/^\s*(\/\/|$)/.test(line)),
  );
});

test("the commands and flags are as reported", async () => {
  const flagsOf = ({ options }: Command) =>
    options.map(({ flags, mandatory, envVar, argChoices, defaultValue, defaultValueDescription }) =>
      [
        `  ${flags}`,
        mandatory && "required",
        argChoices && `of ${argChoices.join("|")}`,
        envVar && `or $${envVar}`,
        defaultValue !== undefined && `= ${defaultValueDescription ?? defaultValue}`,
      ]
        .filter(Boolean)
        .join(" "),
    );
  const program = createProgram();
  const help = program.createHelp();
  const lines = help
    .visibleCommands(program)
    .flatMap((command) => [help.subcommandTerm(command).replace(" [options]", ""), ...flagsOf(command)]);
  for (const name of BUILT_IN) {
    const { options, generator } = await operatorOf(name);
    for (const [command, schema] of [
      ["run", options],
      ["generate", generator?.options],
    ] as const) {
      if (!schema) continue;
      const own = program.createCommand();
      addFlags(own, schema, name);
      const notes = own.options.map(
        ({ description }) => /\([^(]*(one of|repeated|default).*\)$/.exec(description)?.[0],
      );
      lines.push(
        `${command} ${name}`,
        ...flagsOf(own).map((flag, index) => [flag, notes[index]].filter(Boolean).join(" ")),
      );
    }
  }
  const portable = (line: string) =>
    line.includes("--max-concurrent-reconciles") ? line.replace(String(availableParallelism()), "the CPU count") : line;
  await report("flags.txt", lines.map(portable));
});

test("the routes and metrics are as reported", async () => {
  const metrics = await createMetrics();
  registerPermitGauges(metrics);
  new ObjectGauges(metrics, [], undefined as any);
  const { client, log } = createCluster([]);
  const needs = findWebhookNeeds([{ ...getCompiled(servers), name: ":controller" }])!;
  // The webhook server registers its metrics when it starts.
  const webhooks = await serveWebhooks(needs, {
    client,
    log,
    metrics,
    address: { service: { name: "webhook", namespace: "default" } },
    listen: { host: "127.0.0.1", port: 0 },
    namespace: "default",
    certificateLifetime: 3_600_000,
  });
  await webhooks.close();
  const { probes, scrapes } = buildRoutes({}, metrics);
  const visualizer = createApp({} as any, "").routes.filter(({ method }) => method !== "ALL");
  const series = metrics.registry.getMetricsAsArray().filter(({ name }) => !/^(process|nodejs)_/.test(name));
  await report("routes.txt", [
    ...Object.keys(probes).map((path) => `probes GET ${path}`),
    ...Object.keys(scrapes).map((path) => `metrics GET ${path}`),
    ...series.map(({ name, type, labelNames }: any) => `  ${type} ${name}{${labelNames.join(", ")}}`).sort(),
    ...[...buildWebhookRoutes(needs, client).keys()].map((path) => `webhooks POST ${path}`),
    ...visualizer.map(({ method, path }) => `visualizer ${method} ${path}`),
  ]);
});

test("the names that the built-in controllers leave on objects are as reported", async () => {
  const lines = (await builtInControllers()).map(
    ({ name, resource, finalizer }) =>
      `${resource.apiVersion} ${resource.kind}: controller ${name}, finalizer ${finalizer}`,
  );
  const store = new StateStore(
    { metadata: { name: "claim", namespace: "tenant" } } as any,
    undefined as any,
    "tfstate-",
  );
  const secrets = Object.entries(store.names).map(
    ([what, name]) => `Terraform ${what} of tenant/claim: ${store.namespace}/${name}`,
  );
  await report("names.txt", [...lines, ...secrets]);
});
