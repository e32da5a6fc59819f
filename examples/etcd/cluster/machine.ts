import { ChildFailed, type Dependents, messageOf, Service } from "kubactor";
import { assign, not, or, setup } from "xstate";
import { EtcdCluster, EtcdMember } from "../resources.ts";
import { isDead, isFromEarlierCluster, isOutdated, isReady, planNewMember } from "./members.ts";
import {
  chooseNext,
  clientService,
  deleteDead,
  deleteLast,
  handOver,
  member,
  type NextMember,
  snapshot,
} from "./tasks.ts";

interface Snapshot {
  claim: string;
  file: string;
}

/** Nothing here is needed to keep the data safe. What to do next always follows from the members that exist. */
interface Context {
  next?: NextMember;
  failure?: string;
  pendingBackup?: Snapshot;
  lastBackup?: Snapshot;
  lastBackupAt?: number;
  backupError?: string;
}

type Seen = { context: { resource: EtcdCluster; dependents: Dependents } };

const membersOf = ({ context }: Seen): EtcdMember[] => context.dependents.list(EtcdMember);
const hasService = ({ context }: Seen): boolean =>
  context.dependents.get(Service, context.resource.metadata.name) !== undefined;

export const clusterMachine = setup({
  types: EtcdCluster.types<Context>(),
  actors: {
    member,
    clientService,
    deleteDead,
    deleteLast,
    chooseNext,
    handOver,
    snapshot,
    // A release that breaks members stops after two clusters, since a halted one keeps its permit.
    turn: EtcdCluster.permit({ name: "etcd-roll-outs", limit: 2, window: ({ spec }) => spec.maintenance }),
    backupTime: EtcdCluster.schedule(({ spec }) => spec.backups),
  },
  guards: {
    "is new": (seen) =>
      !hasService(seen) &&
      membersOf(seen).every(({ metadata }) => metadata.name === `${seen.context.resource.metadata.name}-0`),
    "an earlier cluster is leaving": (seen) =>
      membersOf(seen).some((one) => isFromEarlierCluster(one, seen.context.resource)),
    "has nothing": (seen) => !hasService(seen) && membersOf(seen).length === 0,
    "lacks its Service": (seen) => !hasService(seen),
    "a dead member can be spared": (seen) => {
      const members = membersOf(seen);
      return (
        members.some(isDead) && members.some(isReady) && !members.some(({ metadata }) => metadata.deletionTimestamp)
      );
    },
    "a member is not ready": (seen) => membersOf(seen).length === 0 || !membersOf(seen).every(isReady),
    "all are ready": (seen) => membersOf(seen).length > 0 && membersOf(seen).every(isReady),
    "too few": (seen) => membersOf(seen).length < seen.context.resource.spec.size,
    "too many": (seen) => membersOf(seen).length > seen.context.resource.spec.size,
    "a member is outdated": (seen) => membersOf(seen).some((one) => isOutdated(one, seen.context.resource)),
    "all are up to date": (seen) => !membersOf(seen).some((one) => isOutdated(one, seen.context.resource)),
    "it has failed": ({ event }) => "error" in event && event.error instanceof ChildFailed,
    "none is left": ({ context }) => context.next === undefined,
    "it leads": ({ context }) => context.next?.successor !== undefined,
  },
  actions: {
    forget: assign({ next: undefined, failure: undefined }),
    planMember: assign({ next: (seen) => planNewMember(seen.context.resource, membersOf(seen)) }),
    nameSnapshot: assign({
      pendingBackup: ({ context: { resource, now } }) => ({
        claim: `${resource.metadata.name}-backups`,
        file: `${new Date(now).toISOString().slice(0, 19).replaceAll(":", "")}.db`,
      }),
    }),
  },
}).createMachine({
  context: ({ input }) => input,
  type: "parallel",
  states: {
    Members: {
      initial: "Checking",
      states: {
        Checking: {
          entry: "forget",
          always: [
            { guard: "an earlier cluster is leaving", target: "Degraded" },
            { guard: "is new", target: "Bootstrapping" },
            { guard: "a dead member can be spared", target: "Replacing" },
            { guard: "a member is not ready", target: "Degraded" },
            { guard: "lacks its Service", target: "Publishing" },
            { guard: "too few", target: "Growing" },
            { guard: "too many", target: "Shrinking" },
            { guard: "a member is outdated", target: "RollingOut" },
            { target: "Running" },
          ],
        },
        Running: {
          tags: "ready",
          on: { "resource.changed": "Checking" },
          always: {
            guard: or(["a member is not ready", "too few", "too many", "lacks its Service"]),
            target: "Checking",
          },
        },
        Bootstrapping: { invoke: { src: "member", input: undefined, onDone: "Publishing" } },
        Publishing: { invoke: { src: "clientService", onDone: "Checking" } },
        Growing: {
          entry: "planMember",
          invoke: { src: "member", input: ({ context }) => context.next, onDone: "Checking" },
          always: { guard: "a dead member can be spared", target: "Checking" },
        },
        Shrinking: {
          invoke: { src: "deleteLast" },
          always: { guard: or(["a member is not ready", not("too many")]), target: "Checking" },
        },
        Replacing: {
          always: { guard: not("a dead member can be spared"), target: "Checking" },
          initial: "Waiting",
          states: {
            // After an outage all members are dead. Those that come back last get a moment more.
            Waiting: { after: { 10_000: "Deleting" } },
            Deleting: { invoke: { src: "deleteDead" } },
          },
        },
        Degraded: {
          meta: {
            message: (context) =>
              `Waiting for ${
                membersOf({ context })
                  .flatMap((one) => (isReady(one) ? [] : `${one.metadata.name} (${one.status?.phase ?? "new"})`))
                  .join(", ") || "a member. None is left, so make a new cluster from a snapshot"
              }.`,
          },
          on: { "resource.changed": "Checking" },
          always: { guard: or(["all are ready", "a dead member can be spared", "has nothing"]), target: "Checking" },
        },
        RollingOut: {
          invoke: { src: "turn", onDone: ".Choosing" },
          initial: "Queued",
          states: {
            // The window may be days away, and repairs must not wait for it.
            Queued: {
              on: { "resource.changed": "Queued" },
              always: {
                guard: or(["a member is not ready", "too few", "too many", "all are up to date"]),
                target: "Done",
              },
            },
            Choosing: {
              invoke: {
                src: "chooseNext",
                onDone: { target: "Chosen", actions: assign({ next: ({ event }) => event.output }) },
              },
            },
            Chosen: {
              always: [
                { guard: "none is left", target: "Done" },
                { guard: "it leads", target: "HandingOver" },
                { target: "Restarting" },
              ],
            },
            HandingOver: {
              invoke: { src: "handOver", input: ({ context }) => context.next, onDone: "Choosing" },
              after: { 10_000: "Choosing" },
            },
            Restarting: {
              invoke: {
                src: "member",
                input: ({ context }) => context.next,
                onDone: "Choosing",
                onError: {
                  guard: "it has failed",
                  target: "Halted",
                  actions: assign({ failure: ({ event }) => messageOf(event.error) }),
                },
              },
            },
            Halted: {
              tags: "stalled",
              meta: {
                phase: "Halted",
                message: ({ failure }) => `${failure} Correct the spec, or delete that member.`,
              },
              on: { "resource.changed": "Choosing" },
              always: { guard: "all are ready", target: "Choosing" },
            },
            Done: { type: "final" },
          },
          onDone: "Checking",
        },
      },
    },
    Backups: {
      initial: "Idle",
      states: {
        Idle: { invoke: { src: "backupTime", onDone: "BackingUp" }, on: { Backup: "BackingUp" } },
        BackingUp: {
          entry: "nameSnapshot",
          invoke: {
            src: "snapshot",
            input: ({ context }) => context.pendingBackup as Snapshot,
            onDone: {
              target: "Idle",
              actions: assign({
                lastBackup: ({ context }) => context.pendingBackup,
                lastBackupAt: ({ context }) => context.now,
                backupError: undefined,
              }),
            },
            onError: {
              guard: "it has failed",
              target: "Idle",
              actions: assign({ backupError: ({ event }) => messageOf(event.error) }),
            },
          },
        },
      },
    },
  },
});
