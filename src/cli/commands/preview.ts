import { readFileSync } from "node:fs";
import { Client } from "../../kube/client/client.ts";
import { realEnvironment } from "../../kube/time.ts";
import { connect } from "../../kube/transport/connect.ts";
import type { Connection } from "../../kube/transport/connection.ts";
import { parseManifests } from "../../operands/manifests/documents.ts";
import type { Manifest } from "../../resource/crd/admission-policy.ts";
import { formatCrdName } from "../../resource/crd/crd.ts";
import { messageOf } from "../../resource/errors.ts";
import type { LabelSelector } from "../../resource/object.ts";
import { DedupLogger } from "../../runtime/observability/dedup-logger.ts";
import type { Shard } from "../../runtime/scope.ts";
import { CONVERSION_PATH, toWebhookClient } from "../../runtime/webhooks/address.ts";
import { describeRelease, readDeployedOptions, type Release } from "../deploy/deployable.ts";
import type { Account } from "../deploy/rbac.ts";
import { createControllers, type LoadedModule } from "../load.ts";
import { createLogger } from "../log.ts";
import { checkCrd } from "../preview/cluster/check-crd.ts";
import { checkRights } from "../preview/cluster/check-rights.ts";
import type { CrdContent } from "../preview/cluster/crd-schema.ts";
import { findKindSource } from "../preview/cluster/kind-source.ts";
import type { PreviewContext } from "../preview/objects/context.ts";
import { previewRelease } from "../preview/preview-release.ts";
import { formatJson, formatText } from "../preview/report/format.ts";
import { Report, toExitCode } from "../preview/report/report.ts";
import { print } from "../terminal.ts";
import { buildCrds } from "./crds.ts";

interface PreviewFlags {
  kubeconfig?: string;
  context?: string;
  namespace?: string[];
  selector?: LabelSelector;
  shard?: Shard;
  filename?: string[];
  serviceAccount?: Account;
  output: "text" | "json";
}

/** These stand in for what only `manifests` is told. Nothing is run from the image, and the Service is never called. */
const ANY_IMAGE = "operator:preview";
const ANY_SERVICE = { service: { name: "webhook", namespace: "default" } };

/** `kubactor preview`: says what the controllers would do to the stored objects, or with an edit of them. */
export async function preview(modules: readonly LoadedModule[], given: PreviewFlags): Promise<void> {
  const manifests = given.filename && [...new Set(given.filename)].flatMap(readManifests);
  const flags = { ...readDeployedOptions(modules, ANY_IMAGE), ...given };
  const log = await createLogger("warn");
  const connection = await connect(given);
  const ended = new AbortController();
  try {
    const operatorContext = {
      connection: toReadOnly(connection),
      log,
      signal: ended.signal,
      metrics: undefined,
      offline: true,
    };
    const release = describeRelease(modules, await createControllers(modules, flags, operatorContext), flags);
    const environment = realEnvironment();
    const client = new Client(connection, environment);
    const report = new Report();
    const controllers = await findSources(client, release, report);
    const sources = [...new Set(controllers.map(({ source }) => source))];
    const namespaces = flags.namespace?.length ? flags.namespace : undefined;
    const context: PreviewContext = {
      client,
      environment,
      scope: { namespaces, selector: flags.selector, shard: flags.shard },
      dedupLog: new DedupLogger(log, environment.clock),
      report,
      controllers,
    };
    if (manifests) {
      const { previewEdits } = await import("../preview/preview-edits.ts");
      await previewEdits(context, manifests, (namespaces?.length === 1 && namespaces[0]) || connection.namespace);
    } else {
      await Promise.all([
        previewRelease(context),
        checkRights(client, release, { serviceAccount: flags.serviceAccount, namespaces }, report),
        ...sources.map((source) => checkCrd(client, source, report)),
      ]);
    }
    const findings = report.listFindings();
    if (flags.output === "json") console.log(formatJson(findings, report.objectCount));
    else print(formatText(findings, report.objectCount, manifests ? "edit" : "release"));
    process.exitCode = toExitCode(findings);
  } finally {
    ended.abort();
    connection.close();
  }
}

/** Pairs each controller with the source of its kind. Controllers of one kind share that. */
async function findSources(client: Client, release: Release, report: Report): Promise<PreviewContext["controllers"]> {
  const crds = buildCrds(release.controllers, toWebhookClient(ANY_SERVICE, CONVERSION_PATH)) as CrdContent[];
  const sources = new Map<string, ReturnType<typeof findKindSource>>();
  return Promise.all(
    release.compiled.map(async (controller) => {
      const { resource } = controller;
      const key = `${resource.apiVersion} ${resource.kind}`;
      const next = resource.definition && crds.find(({ metadata }) => metadata.name === formatCrdName(resource));
      const source = sources.get(key) ?? findKindSource(client, resource, next, report);
      sources.set(key, source);
      return { controller, source: await source };
    }),
  );
}

/** The file `-` is standard input. */
function readManifests(file: string): Manifest[] {
  let content: Buffer;
  try {
    content = readFileSync(file === "-" ? 0 : file);
  } catch (error) {
    throw new Error(`Cannot read ${file}: ${messageOf(error)}`);
  }
  return parseManifests(content, file === "-" ? "standard input" : file).map(({ object }) => object);
}

/** The connection for an operator's own set-up, which must not store anything either. */
function toReadOnly(connection: Connection): Connection {
  const { server, trust, namespace } = connection;
  const refusal =
    "An operator tried to write to the cluster during a preview. Skip the request when the operator's context has `offline` set.";
  return {
    server,
    trust,
    namespace,
    send: (request) => (request.method === "GET" ? connection.send(request) : Promise.reject(new Error(refusal))),
    close: () => {},
  };
}
