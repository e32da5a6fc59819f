import type {
  AnyEventObject,
  CallbackActorLogic,
  EventObject,
  ObservableActorLogic,
  PromiseActorLogic,
  Subscribable,
} from "xstate";
import type { z } from "zod";
import { UNCONVERTED_ANNOTATION } from "./conversion/annotations.ts";
import { describeIssues, messageOf, shorten } from "./errors.ts";
import { type ChildOptions, createChildWork } from "./child-resource.ts";
import type { CronSchedule } from "./formats/cron.ts";
import { checkPermitOptions, type PermitOptions } from "./permit.ts";
import type { Dependents } from "./kube.ts";
import type { Draft, Kind, KubeObject, UnknownObject } from "./object.ts";
import { type Again, asLogic, type CleanUp, type TaskArgs, type TaskOptions, type WorkOptions } from "./task.ts";

/** The events that the runtime offers in each state until one takes them. */
export type HeldEvent = { type: "resource.changed" } | { type: "resource.deleting" } | { type: "dependents.changed" };

/** The part of a machine's context that the runtime supplies at each step and never stores. */
export interface Observed<T extends KubeObject> {
  resource: T;
  dependents: Dependents;
  /** The runtime's clock, in milliseconds since the epoch. Unlike `Date.now()`, it follows a simulation. */
  now: number;
}

/** The rules of `kubactor verify`. */
export type RuleName =
  | "unreachable"
  | "dead-end"
  | "never-takes-change"
  | "task-not-restarted"
  | "stuck-after-task"
  | "never-rests"
  | "deletion-can-wait"
  | "deletion-never-ends"
  | "permit-order"
  | "permit-never-released"
  | "unhandled-command"
  | "unknown-event"
  | "bad-conversion"
  | "lossy-conversion"
  | "unchecked-conversion"
  | "bad-crd";

/** What a state's `meta` tells the runtime. The innermost active state that sets a field decides it. */
export interface StateMeta<TContext> {
  /** `status.phase`, in place of the top-level state's name. */
  phase?: string;
  /** The reason and message of the standard conditions. */
  reason?: string;
  message?: string | ((context: TContext) => string | undefined);
  /** On a command's handler: why the command is refused, when this handler's guard fails or it is empty. */
  refusal?: string;
  /** The findings of `kubactor verify` that are intended in this state and those inside it, each with the reason. */
  waive?: Partial<Record<RuleName, string>>;
  /** On a parallel state: a checkpoint with other regions is still read. New ones begin in their initial state. */
  elastic?: boolean;
  /** On a state that nothing leads to, and that is kept only so that stored checkpoints open: it is not drawn. */
  retired?: boolean;
  [other: string]: unknown;
}

interface Origin {
  /** @internal How the kind is defined, if by `defineResource`. */
  readonly definition?: ResourceDefinition;
  /** @internal Whether Kubernetes itself defines the kind, and so owns its status. */
  readonly builtIn?: boolean;
}

/** With an `output` of `unknown`, XState could not type the arguments of a machine's `output` function. */
type DeclaredOutput<TOutput> = unknown extends TOutput ? unknown : { output: TOutput };

/**
 * Builds the object of `Resource.child`. The first part infers the input. The second checks the result, and is apart so
 * that the compiler knows the draft's type by then. Otherwise it would widen a literal such as `"mysql"` to `string`.
 */
type ChildBuilder<T extends KubeObject, TDraft, TInput> = ((args: TaskArgs<T>, input: TInput) => unknown) &
  NoInfer<(args: TaskArgs<T>, input: never) => TDraft | Promise<TDraft>>;

/** What a sender passes if the schemas of the commands are not known. */
type AnyData<TCommand> = TCommand extends { type: infer TType } ? { type: TType; data: unknown } : never;

/**
 * A kind, with the tools to write a machine for it. `TCommand` is a command as the machine gets it, and `TSent` is one
 * as it is sent, before its schema has filled in defaults.
 */
export interface Resource<
  T extends KubeObject = KubeObject,
  TCommand extends EventObject = never,
  TDraft = Draft<T>,
  TSent = AnyData<TCommand>,
> extends Kind<T, TDraft>,
    Origin {
  /** Only carries a type, by which `kube.send` knows the commands. It has no value. */
  readonly "~commands"?: TSent;
  /**
   * The `types` of XState's `setup`: the stored context, and any events beyond commands and held ones.
   * A child machine also has the input that its parent passes, and its output.
   */
  types<
    TContext extends object = object,
    TEvent extends EventObject = never,
    TInput extends object = never,
    TOutput = unknown,
  >(): NoInfer<
    {
      context: TContext & Observed<T>;
      events: HeldEvent | TCommand | TEvent;
      input: [TInput] extends [never] ? Observed<T> : TInput & Observed<T>;
      meta: StateMeta<TContext & Observed<T>>;
    } & DeclaredOutput<TOutput>
  >;
  /**
   * Work that applies a child object and waits until it is ready. Its output is the live object. It fails with
   * `ChildFailed` if the child cannot become ready.
   */
  child<TChild extends KubeObject, TChildDraft, TInput = undefined>(
    kind: Kind<TChild, TChildDraft>,
    build: ChildBuilder<T, TChildDraft, TInput>,
    options?: ChildOptions<NoInfer<TChild>>,
  ): PromiseActorLogic<TChild, TInput>;
  /** Work that a state invokes. It runs at least once, after the state is stored. */
  task<TOutput, TInput = undefined>(
    run: (args: TaskArgs<T>, input: TInput) => TOutput,
    options?: TaskOptions<NoInfer<Exclude<Awaited<TOutput>, Again>>, NoInfer<TInput>>,
  ): PromiseActorLogic<Exclude<Awaited<TOutput>, Again>, TInput>;
  /** An actor that is done when the permit is granted. The permit is held until the invoking state is left. */
  permit(options: PermitOptions<T>): PromiseActorLogic<undefined, undefined>;
  /** An actor that is done at the schedule's next occurrence. While there is no schedule, it waits. */
  schedule(find: (resource: T) => CronSchedule | undefined): PromiseActorLogic<undefined, undefined>;
  /** Something that lives as long as its state and sends events to the machine. It may return its clean-up. */
  callback<TInput = undefined>(
    run: (
      args: TaskArgs<T> & { sendBack: <TEvent extends EventObject>(event: TEvent) => void },
      input: TInput,
    ) => CleanUp | Promise<CleanUp>,
    options?: WorkOptions<AnyEventObject, NoInfer<TInput>>,
  ): CallbackActorLogic<EventObject, TInput>;
  /** A stream that is subscribed to as long as its state lasts. Its values reach `onSnapshot`. */
  observable<TValue, TInput = undefined>(
    run: (args: TaskArgs<T>, input: TInput) => Subscribable<TValue>,
    options?: WorkOptions<NoInfer<TValue>, NoInfer<TInput>>,
  ): ObservableActorLogic<TValue, TInput>;
}

/** The type of a resource's objects, as in `ObjectOf<typeof Website>`. */
export type ObjectOf<TResource extends Kind> = NonNullable<TResource["~types"]>["object"];

export type AnyResource = Kind & Origin;

export interface PrinterColumn {
  name: string;
  jsonPath: string;
  /** `string` by default. */
  type?: "string" | "integer" | "number" | "boolean" | "date";
  description?: string;
  /** Above 0, shown only with `-o wide`. */
  priority?: number;
}

/** A CEL rule that the API server checks. `self` is the whole object. */
export interface ValidationRule {
  rule: string;
  message?: string;
  messageExpression?: string;
  fieldPath?: string;
  optionalOldSelf?: boolean;
}

/** The fields behind `kubectl scale` and autoscalers, each as a path such as `spec.replicas`. */
export interface ScaleFields {
  spec: string;
  status: string;
  /** A text in status with the label selector of the Pods. A HorizontalPodAutoscaler needs it. */
  selector?: string;
}

/** As in `ChildBuilder`, the result is checked only once the schemas are known, so that a literal in it keeps its type. */
type Conversion<TFrom, TTo> = ((spec: z.output<NoInfer<TFrom>>) => unknown) &
  NoInfer<(spec: z.output<TFrom>) => z.input<TTo>>;

/** Another version of a kind, which is served through conversion. It has the same status as the current version. */
export interface PreviousVersion<TOld extends z.ZodType = z.ZodType, TSpec extends z.ZodType = z.ZodType>
  extends Pick<ResourceDefinition, "scale" | "selectableFields" | "printerColumns"> {
  spec: TOld;
  /** Converts a spec to the current version. It must be pure. */
  up: Conversion<TOld, TSpec>;
  /** Converts a spec from the current version. What it leaves out is kept in an annotation. It must be pure. */
  down: Conversion<TSpec, TOld>;
  /** With `false`, clients can no longer use this version. Objects that are stored in it are still converted. */
  served?: boolean;
}

export interface ResourceDefinition<
  TSpec extends z.ZodType = z.ZodType,
  TStatus extends z.ZodType = z.ZodType,
  TCommands extends Record<string, z.ZodType> = Record<string, z.ZodType>,
  TPrevious extends Record<string, z.ZodType> = Record<string, z.ZodType>,
> {
  group: string;
  version: string;
  kind: string;
  /** `Namespaced` by default. */
  scope?: "Namespaced" | "Cluster";
  /** By default the kind in lower case, made plural by English's regular rules. */
  plural?: string;
  shortNames?: string[];
  description?: string;
  spec: TSpec;
  /** The fields that the controller adds to the standard ones. */
  status?: TStatus;
  /** Each command that people may send, with the schema of its `data`. */
  commands?: TCommands;
  /** The kind's other versions, by name. Objects are stored in `version`, and the controller sees only that. */
  previous?: { [TVersion in keyof TPrevious]: PreviousVersion<TPrevious[TVersion], TSpec> };
  scale?: ScaleFields;
  /** The fields that `kubectl get --field-selector` takes, such as `spec.zone`. */
  selectableFields?: string[];
  /** In place of Phase, Ready and Age. */
  printerColumns?: PrinterColumn[];
  rules?: ValidationRule[];
  /** CEL rules that must hold for an object to be deleted. They become a ValidatingAdmissionPolicy. */
  deletionRules?: Required<Pick<ValidationRule, "rule" | "message">>[];
}

/** Adds the helpers `types`, `task`, `child`, `callback` and `observable` to a kind. */
export function createResource<T extends KubeObject, TCommand extends EventObject, TDraft, TSent>(
  kind: AnyResource,
): Resource<T, TCommand, TDraft, TSent> {
  const tools: Pick<
    Resource<KubeObject, TCommand>,
    "types" | "task" | "child" | "permit" | "schedule" | "callback" | "observable"
  > = {
    types: () => ({}) as never,
    task: (run, options = {}) => asLogic({ type: "promise", options, run }),
    child: (childKind, build, options) =>
      asLogic(createChildWork(childKind as never, build as never, options as never)),
    permit: (options) =>
      asLogic({ type: "promise", options: { clusterOnly: true }, permit: checkPermitOptions(options), run: () => {} }),
    schedule: (schedule) => asLogic({ type: "promise", options: {}, schedule, run: () => {} }),
    callback: (run, options) =>
      asLogic({
        type: "callback",
        options,
        run: (args, input, sendBack) => run(Object.assign(args, { sendBack }), input as never),
      }),
    observable: (run, options) => asLogic({ type: "observable", emits: "snapshots", options, run }),
  };
  return { ...kind, ...tools } as Resource<T, TCommand, TDraft, TSent>;
}

/** The helpers of a `Resource`, for a child machine that controllers of any kind can use. */
export const AnyKind: Pick<Resource, "types" | "task" | "child" | "permit" | "schedule" | "callback" | "observable"> =
  /* @__PURE__ */ createResource({
    apiVersion: "",
    kind: "",
  });

/** Names a kind that someone else defines. Without `served`, its plural and scope are found by discovery. */
export function externalResource<T extends object = UnknownObject>(
  apiVersion: string,
  kind: string,
  served?: Required<Pick<ResourceDefinition, "plural">> & Pick<ResourceDefinition, "scope">,
): Resource<T & KubeObject> {
  if (!/^([a-z0-9][-a-z0-9.]*\/)?[a-z0-9]+$/.test(apiVersion) || !/^[A-Za-z][-A-Za-z0-9]*$/.test(kind)) {
    throw new Error(
      `externalResource needs an apiVersion and a kind, such as ("cert-manager.io/v1", "Certificate"), not ("${apiVersion}", "${kind}").`,
    );
  }
  const location = served && { plural: served.plural, namespaced: served.scope !== "Cluster" };
  return createResource({ apiVersion, kind, ...(location && { location }) });
}

/** The object with its spec parsed. If the spec does not fit, it is left as stored and `invalid` names the field. */
export function parseObject<T extends KubeObject>(kind: AnyResource, stored: T): { object: T; invalid?: string } {
  if (!kind.definition) return { object: stored };
  const spec = (stored as { spec?: unknown }).spec ?? {};
  // Without this, an object that has no spec because it could not be converted would be given the defaults.
  const unconverted = stored.metadata?.annotations?.[UNCONVERTED_ANNOTATION];
  if (unconverted !== undefined) return { object: { ...stored, spec }, invalid: shorten(unconverted) };
  try {
    const parsed = kind.definition.spec.safeParse(spec);
    if (parsed.success) return { object: { ...stored, spec: parsed.data } };
    return { object: { ...stored, spec }, invalid: describeIssues("spec", parsed.error) };
  } catch (error) {
    // Zod lets through what a transform or a refinement throws.
    return { object: { ...stored, spec }, invalid: `spec: ${messageOf(error)}` };
  }
}
