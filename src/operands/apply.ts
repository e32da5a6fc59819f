import { hashBody } from "../kube/apply/applied.ts";
import { hasStatus } from "../kube/errors.ts";
import { CRD } from "../resource/crd/crd.ts";
import { type Condition, type Kind, type KubeObject, sameKind, type UnknownObject } from "../resource/object.ts";
import type { TaskArgs } from "../resource/task.ts";
import { childKey } from "./children.ts";
import type { Part } from "./graph.ts";
import { inContext } from "./in-context.ts";
import { hasCompleted, isJob, type JobRecord, splitTtl } from "./jobs.ts";
import type { Judge } from "./judge.ts";
import { kindsDefinedBy } from "./manifests/kinds.ts";
import { type Context, type OperandRecord, recordOf } from "./records.ts";
import { buildObjects } from "./wanted.ts";
import { writeObject } from "./write.ts";

interface Applied {
  record: Pick<OperandRecord, "objects" | "jobs">;
  /** Whether any object was written. */
  changed: boolean;
}

/** Applies an operand's objects. Returns nothing if it must first wait for the server to establish one of its CRDs. */
export async function applyObjects(
  judge: Judge,
  part: Part,
  args: TaskArgs<KubeObject>,
  context: Context,
): Promise<Applied | undefined> {
  const { resource } = args;
  const objects: string[] = [];
  const jobs: Record<string, JobRecord> = {};
  const comingKinds: Kind[] = [];
  let changed = false;
  for (const { kind, draft: given, origin } of await buildObjects(part, args)) {
    if (comingKinds.some((coming) => sameKind(coming, kind))) return undefined;
    const { name, namespace = resource.metadata.namespace } = given.metadata;
    const before = context.dependents.get(kind, name, namespace);
    const { draft, ttl } = isJob(kind) ? splitTtl(given) : { draft: given, ttl: undefined };
    const hash = isJob(kind) ? hashBody(draft) : undefined;
    if (hash) {
      const key = childKey({ ...kind, metadata: { name, namespace } }, resource);
      const completed = findCompletedJob(judge, context, key, hash, before);
      if (completed) {
        objects.push(key);
        jobs[key] = completed;
        continue;
      }
    }
    const stored = await inContext(origin, () =>
      writeObject(part, kind, draft, before, args).catch((error: unknown) => explainMissingKind(error, kind)),
    );
    const key = childKey(stored, resource);
    objects.push(key);
    changed ||= stored.metadata.resourceVersion !== before?.metadata.resourceVersion;
    if (hash) jobs[key] = { hash, uid: stored.metadata.uid, completed: hasCompleted(stored) || undefined, ttl };
    if (sameKind(kind, CRD) && isBeingEstablished(stored)) comingKinds.push(...kindsDefinedBy(stored));
  }
  const record = {
    objects: objects.length > 0 ? objects : undefined,
    jobs: Object.keys(jobs).length > 0 ? jobs : undefined,
  };
  return { record, changed };
}

/** The record of a Job that has completed with this very manifest. It may have moved here from another operand. */
function findCompletedJob(
  judge: Judge,
  context: Context,
  key: string,
  hash: string,
  cached: KubeObject | undefined,
): JobRecord | undefined {
  const record = judge.graph.parts.map((part) => recordOf(context, part).jobs?.[key]).find((job) => job?.hash === hash);
  if (!record) return undefined;
  const isSeenComplete = cached?.metadata.uid === record.uid && hasCompleted(cached);
  const completed = record.completed ?? (isSeenComplete || judge.removedJobs.hadCompleted(record.uid));
  return completed ? { ...record, completed } : undefined;
}

/** One whose names are taken never will be, and is not waited for. */
function isBeingEstablished(crd: UnknownObject): boolean {
  const conditions = (crd.status?.conditions ?? []) as Condition[];
  const has = (type: string, status: string): boolean =>
    conditions.some((one) => one.type === type && one.status === status);
  return !has("Established", "True") && !has("NamesAccepted", "False");
}

/** The server answers 404 for a missing namespace too, but then names it. */
function explainMissingKind(error: unknown, { apiVersion, kind }: Kind): never {
  if (!hasStatus(error, 404) || /"[^"]+" not found/.test(error.message)) throw error;
  throw new Error(
    `The cluster has no kind ${kind} in ${apiVersion}. Install its CRD, or require the operand that brings it.`,
    { cause: error },
  );
}
