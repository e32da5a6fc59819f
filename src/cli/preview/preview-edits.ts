import { observe } from "../../core/step/observe.ts";
import { isSecret } from "../../kube/apply/secrets.ts";
import { Cache } from "../../kube/cache/cache.ts";
import { findMissingRight } from "../../kube/errors.ts";
import { convertObject } from "../../resource/conversion/convert.ts";
import type { Manifest } from "../../resource/crd/admission-policy.ts";
import { groupOf, type KubeObject, type Metadata, sameKind } from "../../resource/object.ts";
import { Redactor } from "../../resource/redaction/redactor.ts";
import { matchesSelector } from "../../resource/selector.ts";
import { buildPrimaryCacheSpec } from "../../runtime/actor/selection.ts";
import { type Document, equal } from "../../testing/memory-server/json.ts";
import { BUILT_IN } from "../../testing/memory-server/kinds/built-in-kinds.ts";
import { validateMetadata } from "../../testing/memory-server/schema/validate-metadata.ts";
import { applyEdit, listChangedFields, pickContent } from "./apply-edit.ts";
import { hasVersion, isNamespaced, type KindSource, toReleaseForm, versionOf } from "./cluster/kind-source.ts";
import { SnapshotClient } from "./cluster/snapshot-client.ts";
import { type ObjectContext, type PreviewContext, readObjectContext } from "./objects/context.ts";
import { previewObject } from "./objects/preview-object.ts";
import type { Statement } from "./report/report.ts";

/** An object before and after an edit, both as the release would see them. */
interface Edit {
  before: KubeObject | undefined;
  after: KubeObject;
}

/** Reports what running controllers would do if these manifests were applied. `home` is the namespace of one that names none. */
export async function previewEdits(
  context: PreviewContext,
  manifests: readonly Manifest[],
  home: string,
): Promise<void> {
  const { client, controllers, report } = context;
  const isOf = ({ kind }: KindSource, manifest: Manifest): boolean =>
    kind.kind === manifest.kind && groupOf(kind) === groupOf(manifest);
  const others = manifests.filter((manifest) => !controllers.some(({ source }) => isOf(source, manifest)));
  if (others.length === manifests.length) {
    const kinds = [...new Set(controllers.map(({ source: { kind } }) => `${kind.kind} of ${kind.apiVersion}`))];
    throw new Error(`The files that -f names have no ${kinds.join(" or ")}, so there is nothing to preview.`);
  }
  const message =
    "No controller here has their kind. Where one depends on them, it was shown what the cluster has now.";
  for (const other of others) report.add({ group: "not-checked", message }, other as unknown as KubeObject);

  for (const entry of controllers) {
    const { controller, source } = entry;
    const own = manifests.filter((manifest) => isOf(source, manifest));
    if (own.length === 0) continue;
    const snapshot = new SnapshotClient(
      client,
      controllers.map((one) => one.source),
      report,
    );
    const cache = new Cache(buildPrimaryCacheSpec(controller, context));
    const objectContext = await readObjectContext(context, entry, snapshot);
    for (const given of own) {
      const metadata = {
        ...given.metadata,
        namespace: isNamespaced(source) ? (given.metadata.namespace ?? home) : undefined,
      };
      const edit = await readEdit(context, source, { ...given, metadata });
      const statements = Array.isArray(edit) ? edit : await previewEdit(context, objectContext, cache, edit);
      report.objectCount++;
      for (const statement of statements) report.add(statement, { kind: given.kind, metadata: metadata as Metadata });
    }
  }
}

/** Returns the edit that a manifest makes, or why the API server would not store it. */
async function readEdit(
  { client, environment }: PreviewContext,
  source: KindSource,
  manifest: Manifest,
): Promise<Edit | Statement[]> {
  const { kind, served, next, schema } = source;
  const version = versionOf(manifest);
  if (!served && !next) {
    return [{ group: "refused", message: `The cluster does not serve ${kind.kind} in ${kind.apiVersion}.` }];
  }
  if (!hasVersion(source, manifest) || next?.spec.versions.find(({ name }) => name === version)?.served === false) {
    return [
      {
        group: next ? "refused" : "not-read",
        message: `The release does not serve ${version}. Write the manifest in ${kind.apiVersion}.`,
      },
    ];
  }
  let stored: KubeObject | undefined;
  try {
    stored = served && (await client.get(served, manifest.metadata));
  } catch (error) {
    if (!findMissingRight(error)) throw error;
    return [{ group: "not-read", message: "You may not get them." }];
  }
  if (stored && !hasVersion(source, stored)) {
    return [{ group: "unserved", message: `The cluster has them in ${versionOf(stored)}, which the release lacks.` }];
  }
  const before = stored && toReleaseForm(source, stored).object;
  const old = before && next && kind.definition ? convertObject(kind.definition, before, version) : before;
  const { name, namespace } = manifest.metadata;
  const blank = {
    apiVersion: manifest.apiVersion,
    kind: kind.kind,
    metadata: { name, namespace, uid: environment.newId(), resourceVersion: "" },
  };
  const merged = applyEdit(old ?? blank, manifest);
  const builtIn = BUILT_IN.find((one) => sameKind(one, kind));
  const normalized = builtIn?.normalize?.(merged as Document) ?? merged;
  const { object, pruned } = schema?.prune(normalized) ?? { object: normalized, pruned: [] };
  const faults = [
    ...validateMetadata(builtIn ?? { custom: true }, object.metadata, old?.metadata).map(
      ({ field, message }) => `${field}: ${message}`,
    ),
    ...pruned.map((field) => `${field}: there is no such field`),
    ...(schema?.findWriteFaults(object, old) ?? []),
  ];
  if (faults.length > 0) return faults.map((fault) => ({ group: "refused", message: `${fault}.` }));
  const generation =
    old && equal(pickContent(old), pickContent(object)) ? old.metadata.generation : (old?.metadata.generation ?? 0) + 1;
  return { before, after: toReleaseForm(source, { ...object, metadata: { ...object.metadata, generation } }).object };
}

/** `cache` is empty. It tells what the runtime's cache would keep of an object. */
async function previewEdit(
  { scope }: PreviewContext,
  context: ObjectContext,
  cache: Cache,
  { before, after }: Edit,
): Promise<Statement[]> {
  const { controller } = context;
  const changed = before && listChangedFields(before, after);
  if (changed?.length === 0) return [{ group: "unchanged", message: "The manifest says what is stored." }];
  const statements: Statement[] = [
    { group: "edited", message: changed ? `Changes ${changed.join(", ")}.` : "Creates them." },
  ];
  const isInScope = ({ metadata: { namespace, labels } }: KubeObject): boolean =>
    matchesSelector(scope.selector, labels) &&
    (namespace === undefined || (scope.namespaces?.includes(namespace) ?? true));
  const wasServed = before !== undefined && isInScope(before) && observe(controller, before).matches;
  const kept = isInScope(after) ? cache.keep(after) : undefined;
  if (!kept || (!wasServed && !observe(controller, kept).matches)) {
    const message = `They would not match the selector, filter, namespaces or shard of the controller ${controller.name}.`;
    return [...statements, { group: wasServed ? "unserved" : "edited", message }];
  }
  if (controller.options.validate) {
    statements.push({
      group: "not-checked",
      message: "The controller's validate was not called, since it may reach outside the cluster.",
    });
  }
  if (before && !controller.durable) {
    const { invalid } = observe(controller, kept);
    const secrets = new Redactor();
    if (isSecret(kept)) secrets.addSecret(kept);
    const message =
      "Their checkpoints are in the controller's memory, so the state that would take the edit is not known.";
    return [
      ...statements,
      invalid ? { group: "invalid-spec", message: secrets.redact(invalid.message) } : { group: "not-read", message },
    ];
  }
  return [...statements, ...(await previewObject(context, kept, "edit"))];
}
