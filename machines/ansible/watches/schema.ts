import type { LabelSelector } from "kubactor";
import { z } from "zod";
import { duration } from "../config/duration.ts";
import { type GroupVersionKind, isRecord } from "../objects.ts";
import { findPlaybook, findRole, type Places } from "./paths.ts";

/** The playbook or role that a run executes, by its absolute path. */
export type PlaybookOrRole = { playbook: string } | { role: string };

/** One entry of the watches file, with its defaults filled in and its paths resolved. */
export interface WatchEntry extends GroupVersionKind {
  content: PlaybookOrRole;
  vars: Record<string, unknown>;
  /** The period in milliseconds. With 0, `--reconcile-period` applies. */
  reconcilePeriod: number;
  manageStatus: boolean;
  watchDependentResources: boolean;
  watchClusterScopedResources: boolean;
  watchAnnotationsChanges: boolean;
  snakeCaseParameters: boolean;
  markUnsafe: boolean;
  maxRunnerArtifacts: number;
  selector?: LabelSelector | undefined;
  blacklist: GroupVersionKind[];
  finalizer?: { name: string; content: PlaybookOrRole; vars: Record<string, unknown> } | undefined;
}

const QUALIFIED_NAME = /^([a-z0-9][-a-z0-9.]*\/)?[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?$/;
const labelKey = z.string().regex(QUALIFIED_NAME, "is not the key of a label");
const labelValue = z.string().regex(/^[-\w.]*$/, "is not the value of a label");
/** Any JSON value. Unlike `z.json()`, it takes the `bigint` that holds an integer beyond 2^53. */
const jsonValue: z.ZodType = z.lazy(() =>
  z.union([
    z.string(),
    z.number(),
    z.bigint(),
    z.boolean(),
    z.null(),
    z.array(jsonValue),
    z.record(z.string(), jsonValue),
  ]),
);
const vars = z.record(z.string(), jsonValue).default({});

type UnknownFields = "refuse" | "ignore";
type FieldsSchema<TShape extends z.ZodRawShape> = z.ZodType<z.output<z.ZodObject<TShape>>>;

/** Like operator-sdk, this schema accepts a field's name in any case, and treats an empty value as absent. */
function fieldsSchema<TShape extends z.ZodRawShape>(shape: TShape, unknownFields: UnknownFields): FieldsSchema<TShape> {
  const names = new Map(Object.keys(shape).map((name) => [name.toLowerCase(), name]));
  const tidy = (given: object): object =>
    Object.fromEntries(
      Object.entries(given).flatMap(([key, value]) =>
        value === null ? [] : [[names.get(key.toLowerCase()) ?? key, value]],
      ),
    );
  return z.preprocess(
    (given) => (isRecord(given) ? tidy(given) : given),
    unknownFields === "refuse" ? z.strictObject(shape) : z.object(shape),
  );
}

const kindFields = {
  group: z
    .string()
    .regex(/^([a-z0-9][-a-z0-9.]*)?$/, "must be an API group such as example.com, with no version")
    .default(""),
  version: z.string().regex(/^[a-z0-9]+$/, "must be a version such as v1, with no group"),
  kind: z.string().regex(/^[A-Za-z][-A-Za-z0-9]*$/, "must be a kind such as Website"),
};

const contentFields = { playbook: z.string().optional(), role: z.string().optional() };

// oxlint-disable-next-line typescript/explicit-function-return-type -- zod infers it from the fields.
function entrySchema(unknownFields: UnknownFields) {
  const fields = <TShape extends z.ZodRawShape>(shape: TShape): FieldsSchema<TShape> =>
    fieldsSchema(shape, unknownFields);
  const selector = fields({
    matchLabels: z.record(labelKey, labelValue).optional(),
    matchExpressions: z
      .array(
        fields({
          key: labelKey,
          operator: z.enum(["In", "NotIn", "Exists", "DoesNotExist"]),
          values: z.array(labelValue).default([]),
        }).refine(
          ({ operator, values }) => operator.endsWith("In") === values.length > 0,
          "needs values with In and NotIn, and none with Exists and DoesNotExist",
        ),
      )
      .optional(),
  });

  return fields({
    ...kindFields,
    ...contentFields,
    vars,
    reconcilePeriod: z.preprocess((given) => (typeof given === "number" ? String(given) : given), duration).default(0),
    manageStatus: z.boolean().default(true),
    watchDependentResources: z.boolean().default(true),
    watchClusterScopedResources: z.boolean().default(false),
    watchAnnotationsChanges: z.boolean().default(false),
    snakeCaseParameters: z.boolean().default(true),
    markUnsafe: z.boolean().default(true),
    maxRunnerArtifacts: z.int().min(0).default(0),
    selector: selector.optional(),
    blacklist: z.array(fields(kindFields)).default([]),
    finalizer: fields({
      name: z.string().regex(QUALIFIED_NAME, "must be a name such as example.com/finalizer"),
      ...contentFields,
      vars,
    }).optional(),
  });
}

/** Creates the schema of one entry. It refuses an entry whose playbook or role is not found in `places`. */
export function createWatchSchema(places: Places, unknownFields: UnknownFields): z.ZodType<WatchEntry> {
  return entrySchema(unknownFields).transform(
    ({ playbook, role, finalizer, maxRunnerArtifacts, ...rest }, context): WatchEntry => {
      const refuse = (path: string[], message: string): never => {
        context.addIssue({ code: "custom", path, message });
        return z.NEVER;
      };
      const resolveContent = (
        given: { playbook?: string; role?: string },
        at: string[],
      ): PlaybookOrRole | undefined => {
        const field = given.playbook ? "playbook" : "role";
        const name = given[field];
        if (!name) return undefined;
        const { found, tried } = (given.playbook ? findPlaybook : findRole)(name, places);
        if (!found) return refuse([...at, field], `does not exist. Looked for ${tried.join(", ")}`);
        return given.playbook ? { playbook: found } : { role: found };
      };

      const content = resolveContent({ playbook, role }, []) ?? refuse([], "needs a playbook or a role");
      const reused = (given: object): PlaybookOrRole =>
        Object.keys(given).length > 0 ? content : refuse(["finalizer"], "needs a playbook, a role or vars");
      return {
        ...rest,
        content,
        maxRunnerArtifacts: maxRunnerArtifacts || 20,
        finalizer: finalizer && {
          name: finalizer.name,
          vars: finalizer.vars,
          content: resolveContent(finalizer, ["finalizer"]) ?? reused(finalizer.vars),
        },
      };
    },
  );
}
