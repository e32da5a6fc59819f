import type { AnyStateMachine, ContextFrom } from "xstate";
import type { CacheOptions, DependentOptions, Kube, Watch } from "../resource/kube.ts";
import type { Kind, KubeObject, LabelSelector } from "../resource/object.ts";
import { type OptionNames, refuseUnknownOptions } from "../resource/options.ts";
import type { AnyResource } from "../resource/resource.ts";
import type { Right } from "../resource/right.ts";
import { formatSelector } from "../resource/selector.ts";
import { type Chart, failsOnResume, listAllTasks } from "./chart/chart.ts";
import type { Migrate } from "./checkpoint/progress.ts";
import { checkGauges, type ObjectGauge } from "./gauges.ts";
import type { StatusPatch, Summary } from "./status/status.ts";
import type { Command } from "./step/command.ts";

type StatusOf<T> = T extends { status?: infer TStatus } ? NonNullable<TStatus> : object;

/**
 * Makes an undeclared status field a type error. TypeScript lets a function return extra fields, but the CRD would
 * refuse them.
 */
type Declared<T, TFields extends PropertyKey> = {
  [K in TFields]?: K extends FieldOf<StatusOf<T>> ? unknown : "not a field of the resource's status";
};

type FieldOf<TStatus> = [keyof TStatus] extends [never]
  ? PropertyKey
  : string extends keyof TStatus
    ? PropertyKey
    : keyof TStatus | "conditions";

/** The type of the objects that a machine was written for. */
type ResourceIn<TContext> = TContext extends { resource: infer T extends KubeObject } ? T : KubeObject;

/** An entry of `owns`: a kind of child, alone or with options for its cache. */
export type Owned<T extends KubeObject> = Kind<T> | ({ resource: Kind<T> } & DependentOptions<T>);

/** What `validate` gets. Both specs are parsed, unless that of `previous` no longer fits the schema. */
export interface ValidateArgs<T extends KubeObject> {
  resource: T;
  /** The stored object. It is absent on creation. */
  previous: T | undefined;
  /** Reads from the API server, with the controller's rights. */
  kube: Pick<Kube, "get" | "list">;
  /** Aborted when the API server stops waiting for the answer. */
  signal: AbortSignal;
}

type Verdict = string | undefined | void;

/** The argument of `defineController`. */
export interface ControllerOptions<
  T extends KubeObject = KubeObject,
  TMachine extends AnyStateMachine = AnyStateMachine,
  TOwned extends KubeObject[] = KubeObject[],
  TWatched extends KubeObject[] = KubeObject[],
  TFields extends PropertyKey = never,
> extends CacheOptions<NoInfer<T>> {
  resource: Kind<T> & AnyResource & NoInfer<Kind<ResourceIn<ContextFrom<TMachine>>>>;
  machine: TMachine;
  /** The name used in the children's label, the field manager and the finalizer. `kind.group` by default. */
  name?: string;
  /**
   * Like `filter`, limits which objects the controller serves. An object that stops matching is released with no
   * clean-up.
   */
  selector?: LabelSelector;
  /** With `true`, an object that stops matching `selector` or `filter` is cleaned up as if it were deleted. */
  cleanUpUnmatched?: boolean;
  /**
   * The kinds of children to cache. A change of one wakes its owner. Only objects with the controller's label are
   * cached.
   */
  owns?: { [K in keyof TOwned]: Owned<TOwned[K]> };
  /** Objects that the controller depends on without owning them. */
  watches?: {
    [K in keyof TWatched]: Watch<TWatched[K], NoInfer<T>> & ({ name: string } | { refs: unknown } | { map: unknown });
  };
  /** The kinds that its tasks may give commands to, with `kube.send`. */
  sends?: readonly (Kind & AnyResource)[];
  /** The further RBAC rights that its tasks need, for `kubactor manifests`. */
  rights?: readonly Right[];
  /**
   * Judges a new object or an edit of its spec before it is stored. Returns what is wrong, or nothing. While no
   * controller answers, such writes are refused.
   */
  validate?(this: void, args: ValidateArgs<NoInfer<T>>): Verdict | Promise<Verdict>;
  /** @internal A pure check that the machine makes too. The webhook makes it with that of the schema. */
  checkSpec?(this: void, resource: KubeObject): string | undefined;
  /** The status fields to write beside the standard ones. */
  status?(
    this: void,
    context: ContextFrom<TMachine>,
  ): StatusPatch<StatusOf<NoInfer<T>>> & Declared<NoInfer<T>, TFields>;
  /** Metrics with one series for each object, by their names. Each has the labels `namespace` and `name`. */
  gauges?: Record<string, ObjectGauge<ContextFrom<TMachine>>>;
  /** Replaces the standard `phase`, `observedGeneration` and conditions. */
  projection?(this: void, summary: Summary): StatusPatch<StatusOf<NoInfer<T>>>;
  /** What counts as a change of the resource, in place of its generation. Only a hash of the result is stored. */
  fingerprint?(this: void, resource: NoInfer<T>): unknown;
  /** Upgrades the checkpoints that an older version of the machine stored. */
  migrate?: Migrate;
  /** Maps another status field onto commands. `clear` returns the status change that removes one. */
  commands?: {
    read(this: void, resource: NoInfer<T>): Command | undefined;
    clear(this: void, resource: NoInfer<T>): StatusPatch<StatusOf<NoInfer<T>>>;
    /** The status field whose value is the command's name, such as `action`. Setting it needs that command's verb. */
    typeField?: string;
    /**
     * The other status fields that `read` uses, each with the command whose verb is needed to change it. With neither
     * this nor `typeField`, changing any of the kind's own status fields needs the verbs of all commands.
     */
    fields?: Record<string, string>;
  };
  /**
   * `name` replaces the default finalizer. `replaces` lists the finalizers of an earlier controller, which are taken
   * over or removed.
   */
  finalizer?: { name?: string; replaces?: string[] };
  /**
   * Where checkpoints are kept: in status by default. With `"memory"` nothing is stored, and every machine starts
   * afresh after a restart. `"auto"` is for someone else's CRD: it uses status if the CRD keeps a checkpoint there, and
   * memory otherwise.
   */
  checkpoint?: "status" | "memory" | "auto";
  /**
   * Declares that its tasks, callbacks, observables and `validate` read and change nothing but the cluster, through
   * `kube`. A task's own `clusterOnly` takes precedence.
   */
  clusterOnly?: boolean;
  /**
   * Whether a restart raises `dependents.changed`. `"changed"` declares that the tasks use nothing but the resource
   * and its dependents. The event is then left out for an object whose dependents are as they were when it came to rest.
   */
  recheck?: boolean | "changed";
  /** How many transitions a checkpoint keeps, and how many commands that caused none. 32 by default. */
  history?: number;
  /** How many tasks run at once. 16 by default. */
  concurrency?: number;
}

const CACHE: OptionNames<CacheOptions<KubeObject>> = { metadataOnly: true, filter: true, trim: true };
const OWNED: OptionNames<DependentOptions<KubeObject> & { resource: unknown }> = {
  ...CACHE,
  resource: true,
  when: true,
};
const WATCH: OptionNames<Watch<KubeObject, KubeObject>> = {
  ...OWNED,
  namespace: true,
  name: true,
  selector: true,
  refs: true,
  map: true,
};
const CONTROLLER: OptionNames<ControllerOptions> = {
  ...CACHE,
  resource: true,
  machine: true,
  name: true,
  selector: true,
  cleanUpUnmatched: true,
  owns: true,
  watches: true,
  sends: true,
  rights: true,
  validate: true,
  checkSpec: true,
  status: true,
  gauges: true,
  projection: true,
  fingerprint: true,
  migrate: true,
  commands: true,
  finalizer: true,
  checkpoint: true,
  clusterOnly: true,
  recheck: true,
  history: true,
  concurrency: true,
};

/** Throws on options that are unknown or do not go together. The message completes "The controller cannot run: …". */
export function checkOptions(options: ControllerOptions, name: string, chart: Chart): void {
  const { resource, checkpoint, history = 0, concurrency = 1 } = options;
  const need = (holds: unknown, otherwise: string): void => {
    if (!holds) throw new Error(otherwise);
  };
  refuseUnknownOptions(options, CONTROLLER, "a controller");
  for (const entry of options.owns ?? []) {
    if ("resource" in entry) refuseUnknownOptions(entry, OWNED, "an entry of owns");
  }
  for (const watch of options.watches ?? []) refuseUnknownOptions(watch, WATCH, "a watch");
  checkGauges(options.gauges);
  need(
    /^[a-z0-9]([-a-z0-9.]{0,61}[a-z0-9])?$/.test(name),
    `its name must be like a host name of up to 63 characters, unlike "${name}"`,
  );
  need(Number.isInteger(history) && history >= 0 && history <= 100, "history must be a whole number from 0 to 100");
  need(Number.isInteger(concurrency) && concurrency > 0, "concurrency must be a whole number from 1 up");
  need(typeof (options.clusterOnly ?? false) === "boolean", "clusterOnly must be true or false");
  for (const selector of [options.selector, ...(options.watches ?? []).map((watch) => watch.selector)]) {
    formatSelector(selector);
  }
  const unmapped = options.watches?.find((watch) => !watch.refs && !watch.map && !watch.name);
  need(
    !unmapped,
    `its watch on ${unmapped?.resource.kind} needs refs or map, or a name, to tell which resources a change concerns`,
  );

  need([undefined, true, false, "changed"].includes(options.recheck), 'recheck must be true, false or "changed"');
  if (options.recheck === "changed") {
    const mapped = options.watches?.find((watch) => watch.map);
    need(
      !mapped,
      `recheck: "changed" must list the dependents of a resource, which the map of its watch on ${mapped?.resource.kind} does not allow. Use refs or a name`,
    );
    need(checkpoint !== "memory", 'recheck: "changed" needs a checkpoint in status, not in memory');
  }
  if (checkpoint === "memory" || checkpoint === "auto") {
    const permit = listAllTasks(chart).find(({ work }) => work.type === "promise" && work.permit);
    need(!permit, `"${permit?.name}" is a permit, which needs a checkpoint in status, not in memory`);
    const unresumable = listAllTasks(chart).find(failsOnResume);
    need(
      !unresumable,
      `the task "${unresumable?.name}" has resume: "fail", which needs a checkpoint in status, not in memory`,
    );
  }
  need(
    !options.validate || resource.location,
    `validate needs the plural of ${resource.kind}. Give it to externalResource, as in { plural: "certificates" }`,
  );
  for (const { kind, definition } of options.sends ?? []) {
    const hasCommands = Object.keys(definition?.commands ?? {}).length > 0;
    need(
      hasCommands,
      `sends has ${kind}, which declares no commands. Use the kind from defineResource, with its commands`,
    );
    need(
      (checkpoint ?? "status") === "status",
      "sends needs a checkpoint in status, by which a repeated call is recognised",
    );
  }
  const { typeField, fields = {} } = options.commands ?? {};
  for (const field of [...(typeField === undefined ? [] : [typeField]), ...Object.keys(fields)]) {
    need(/^[^.]+$/.test(field), `commands must name a field directly below status, such as "action", not "${field}"`);
  }
  for (const [field, command] of Object.entries(fields)) {
    need(
      Object.hasOwn(resource.definition?.commands ?? {}, command),
      `commands.fields gives "${field}" to ${command}, which is not a command of ${resource.kind}`,
    );
  }
  if (checkpoint !== "memory") {
    need(!resource.builtIn, `${resource.kind} has no room in status for a checkpoint. Set checkpoint: "memory"`);
    need(!options.metadataOnly, 'a metadata-only watch cannot read a checkpoint. Set checkpoint: "memory"');
  }
  need(
    options.fingerprint || resource.apiVersion !== "v1",
    `${resource.kind} has no generation. Say what counts as a change, as in fingerprint: (resource) => resource.metadata.labels`,
  );
}
