import { hashBody } from "../../kube/apply/applied.ts";
import { hasStatus } from "../../kube/errors.ts";
import { CRD } from "../../resource/crd/crd.ts";
import { type Condition, type Kind, type KubeObject, sameKind, type UnknownObject } from "../../resource/object.ts";
import type { TaskArgs } from "../../resource/task.ts";
import { childKey } from "./children.ts";
import type { OperandNode } from "../graph.ts";
import { prefixErrors } from "../prefix-errors.ts";
import { hasCompleted, isJob, type JobRecord, splitTtl } from "./jobs.ts";
import type { OperandEvaluator } from "../chart/evaluator.ts";
import { listKindsDefinedBy } from "../manifests/kinds.ts";
import { type OperandsContext, type OperandRecord, recordOf } from "../chart/records.ts";
import { buildObjects } from "./desired.ts";
import { writeObject } from "./write.ts";

interface ApplyResult {
  record: Pick<OperandRecord, "objects" | "jobs">;
  /** Whether any object was written. */
  changed: boolean;
}

/**
 * Applies an operand's objects in order. It stops and returns `undefined` at an object whose CRD it has just applied
 * and the server has not established yet, so the caller must try again.
 */
export async function applyObjects(
  evaluator: Pick<OperandEvaluator, "graph" | "removedJobs">,
  node: OperandNode,
  args: TaskArgs<KubeObject>,
  context: OperandsContext,
): Promise<ApplyResult | undefined> {
  const { resource } = args;
  const objects: string[] = [];
  const jobs: Record<string, JobRecord> = {};
  const pendingKinds: Kind[] = [];
  let changed = false;
  for (const { kind, draft: given, origin } of await buildObjects(node, args)) {
    if (pendingKinds.some((pending) => sameKind(pending, kind))) return undefined;
    const { name, namespace = resource.metadata.namespace } = given.metadata;
    const before = context.dependents.get(kind, name, namespace);
    const { draft, ttl } = isJob(kind) ? splitTtl(given) : { draft: given, ttl: undefined };
    const hash = isJob(kind) ? hashBody(draft) : undefined;
    if (hash) {
      const key = childKey({ ...kind, metadata: { name, namespace } }, resource);
      const completed = findCompletedJob(evaluator, context, key, hash, before);
      if (completed) {
        objects.push(key);
        jobs[key] = completed;
        continue;
      }
    }
    const stored = await prefixErrors(origin, () =>
      writeObject(node, kind, draft, before, args).catch((error: unknown) => explainMissingKind(error, kind)),
    );
    const key = childKey(stored, resource);
    objects.push(key);
    changed ||= stored.metadata.resourceVersion !== before?.metadata.resourceVersion;
    if (hash) jobs[key] = { hash, uid: stored.metadata.uid, completed: hasCompleted(stored) || undefined, ttl };
    if (sameKind(kind, CRD) && isBeingEstablished(stored)) pendingKinds.push(...listKindsDefinedBy(stored));
  }
  const record = {
    objects: objects.length > 0 ? objects : undefined,
    jobs: Object.keys(jobs).length > 0 ? jobs : undefined,
  };
  return { record, changed };
}

/**
 * Finds the record of a Job that has completed with this same manifest. All operands are searched, since the Job may
 * have moved here from another one.
 */
function findCompletedJob(
  evaluator: Pick<OperandEvaluator, "graph" | "removedJobs">,
  context: OperandsContext,
  key: string,
  hash: string,
  cached: KubeObject | undefined,
): JobRecord | undefined {
  const record = evaluator.graph.nodes
    .map((node) => recordOf(context, node).jobs?.[key])
    .find((job) => job?.hash === hash);
  if (!record) return undefined;
  const isSeenComplete = cached?.metadata.uid === record.uid && hasCompleted(cached);
  const completed = record.completed ?? (isSeenComplete || evaluator.removedJobs.hadCompleted(record.uid));
  return completed ? { ...record, completed } : undefined;
}

/** A CRD whose names conflict with another's will never be established, so it is not waited for. */
function isBeingEstablished(crd: UnknownObject): boolean {
  const conditions = (crd.status?.conditions ?? []) as Condition[];
  const has = (type: string, status: string): boolean =>
    conditions.some((one) => one.type === type && one.status === status);
  return !has("Established", "True") && !has("NamesAccepted", "False");
}

/** Turns a 404 into advice about the missing CRD. A 404 for a missing namespace names that, and is left as it is. */
function explainMissingKind(error: unknown, { apiVersion, kind }: Kind): never {
  if (!hasStatus(error, 404) || /"[^"]+" not found/.test(error.message)) throw error;
  throw new Error(
    `The cluster has no kind ${kind} in ${apiVersion}. Install its CRD, or require the operand that brings it.`,
    { cause: error },
  );
}
