import type { z } from "zod";
import { DIGEST, type ImageReference, REPOSITORY, TAG } from "../../flags/image-reference.ts";
import { MAX_NAME_LENGTH, MAX_SHARDS, NAME, NAMESPACE } from "../../flags/parse.ts";
import { CPU, MEMORY } from "../../flags/quantity.ts";
import { expression } from "../expression.ts";
import type { Choices } from "../settings.ts";
import { formatKnownField } from "./format-template.ts";

export type JsonSchema = z.core.JSONSchema.JSONSchema;

/** A part of the values in which each field has a schema and a comment of its own. */
type Section = JsonSchema & { properties: Record<string, JsonSchema>; additionalProperties: false };

const typed = (type: string | string[], description?: string, rest: object = {}): JsonSchema =>
  ({ type, description, ...rest }) as JsonSchema;
const texts = (description: string): JsonSchema =>
  typed("object", description, { additionalProperties: typed("string") });
const list = (description: string, items: JsonSchema = typed("object")): JsonSchema =>
  typed("array", description, { items });
const count = (description: string): JsonSchema => typed("integer", description, { minimum: 0, maximum: MAX_SHARDS });

const NAMED = typed("object", undefined, { required: ["name"], properties: { name: typed("string") } });
const QUANTITIES = typed("object", undefined, {
  properties: {
    cpu: typed(["string", "number"], undefined, { pattern: CPU.source }),
    memory: typed(["string", "integer"], undefined, { pattern: MEMORY.source }),
  },
});

/** Unless told otherwise, a section needs all its fields, so that a template never meets a missing one. */
export function section(
  description: string | undefined,
  properties: Record<string, JsonSchema>,
  required: string[] = Object.keys(properties),
): Section {
  return { type: "object", description, properties, required, additionalProperties: false };
}

/** Builds the schema of a chart's values, around that of the operators' own options. */
export function buildValuesSchema(options: JsonSchema): Section {
  const fields = {
    image: section("An image whose entry point is kubactor.", {
      repository: typed("string", undefined, { pattern: REPOSITORY.source }),
      tag: typed(["string", "integer"], undefined, { pattern: TAG.source }),
      digest: typed("string", "If set, it decides what runs, whatever the tag is.", { pattern: DIGEST.source }),
      pullPolicy: typed("string", "If empty, Kubernetes chooses.", { enum: ["", "Always", "IfNotPresent", "Never"] }),
    }),
    imagePullSecrets: list("Secrets with logins for the image, each as { name: ... }.", NAMED),
    fullnameOverride: typed("string", "The name of the objects and of the Lease. If empty, it is the chart's.", {
      pattern: `^$|${NAME.source}`,
      maxLength: MAX_NAME_LENGTH,
    }),
    replicas: count("A leader and its standbys."),
    shards: count("If above 0, that many Pods of a StatefulSet divide the objects, and replicas is not used."),
    watchNamespaces: {
      ...list("It serves only these, with rights in these alone. If empty, it serves all.", {
        type: "string",
        pattern: NAMESPACE.source,
      }),
      uniqueItems: true,
    },
    options,
    resources: typed("object", "The heap gets a limit that fits limits.memory.", {
      properties: { requests: QUANTITIES, limits: QUANTITIES, claims: typed("array") },
      propertyNames: { enum: ["requests", "limits", "claims"] },
    }),
    nodeSelector: texts("This and the next two are as in a Pod's spec."),
    tolerations: typed("array"),
    affinity: typed("object"),
    topologySpreadConstraints: list("If empty, the Pods are spread over nodes where that is possible."),
    priorityClassName: typed("string"),
    podDisruptionBudget: section("It lets one Pod be evicted at a time.", { enabled: typed("boolean") }),
    podLabels: texts("Added to the Pods."),
    podAnnotations: texts("Added to the Pods."),
    serviceAccount: section(undefined, { annotations: texts("For example, a cloud's workload identity.") }),
    extraArgs: list("More flags of kubactor run, such as --log-level=debug.", typed("string")),
    extraEnv: list("More environment variables, as in a container's env.", NAMED),
    extraVolumes: list("More volumes of the Pods.", NAMED),
    extraVolumeMounts: list("Where the container has those.", NAMED),
    metrics: section(undefined, {
      secure: typed("boolean", "Serves them over HTTPS, to those who may get the URL /metrics."),
    }),
    serviceMonitor: section("Has the Prometheus Operator scrape the Pods.", {
      enabled: typed("boolean"),
      labels: texts("The labels by which your Prometheus selects it."),
      interval: typed("string", "If empty, Prometheus chooses.", { pattern: String.raw`^(\d+(ms|[smhdwy]))*$` }),
    }),
    prometheusRule: section("Gives the Prometheus Operator alerts about these Pods.", {
      enabled: typed("boolean"),
      labels: texts("The labels by which your Prometheus selects it."),
      extraRules: list("Rules of your own."),
    }),
    crds: section("The CRDs and their admission policies, which are upgraded with the release.", {
      enabled: typed("boolean", "Turn it off if another release has them."),
      keep: typed("boolean", "If false, an uninstall deletes the CRDs, and with them every object of their kinds."),
    }),
  } satisfies Record<keyof ChartValues, JsonSchema>;
  // A parent chart passes `global` on, and by custom turns a subchart off with `enabled`.
  const ofParent = { global: typed("object"), enabled: typed("boolean") };
  const required = Object.keys(fields).filter((key) => key !== "resources");
  return {
    $schema: "http://json-schema.org/draft-07/schema#",
    ...section(undefined, { ...fields, ...ofParent }, required),
  };
}

export interface ChartValues extends Choices {
  image: Choices["image"] & ImageReference;
  fullnameOverride: string;
  options: object;
  serviceMonitor: { enabled: boolean; labels: object; interval: string };
  prometheusRule: { enabled: boolean; labels: object; extraRules: object[] };
  crds: { enabled: boolean; keep: boolean };
}

export function buildValues(choices: Choices, image: ImageReference, options: object): ChartValues {
  return {
    ...choices,
    image: { ...image, ...choices.image },
    fullnameOverride: "",
    options,
    serviceMonitor: { enabled: false, labels: {}, interval: "" },
    prometheusRule: { enabled: false, labels: {}, extraRules: [] },
    crds: { enabled: true, keep: true },
  };
}

/** Returns an object in the shape of the values, in which each field is an expression that reads that value. */
export function referToValues(schema: JsonSchema, path: string = "$.Values"): ChartValues {
  const refer = ([key, field]: [string, JsonSchema]): [string, unknown] => [
    key,
    isSection(field) ? referToValues(field, `${path}.${key}`) : expression(`${path}.${key}`),
  ];
  return Object.fromEntries(Object.entries((schema as Section).properties).map(refer)) as unknown as ChartValues;
}

/** Formats `values.yaml`, with the schema's descriptions as comments. */
export function formatValues(schema: Section, values: object): string {
  const given = Object.entries(schema.properties).filter(([key]) => key in values);
  return given.map(([key, field]) => `${formatValue(key, field, Reflect.get(values, key)).join("\n")}\n`).join("\n");
}

function formatValue(key: string, schema: JsonSchema, value: unknown): string[] {
  const comment = (schema.description?.split(/[\p{Cc}\u2028\u2029\ufffe\uffff]+/u) ?? []).map((line) => `# ${line}`);
  if (value === undefined) {
    const example = schema.default === undefined ? [`${key}:`] : formatKnownField(key, schema.default);
    return [...comment, ...example.map((line) => `# ${line}`)];
  }
  if (!isSection(schema)) return [...comment, ...formatKnownField(key, value)];
  const fields = Object.entries(schema.properties).flatMap(([name, field]) =>
    formatValue(name, field, Reflect.get(value as object, name)),
  );
  const isEmpty = Object.keys(value as object).length === 0;
  return [...comment, isEmpty ? `${key}: {}` : `${key}:`, ...fields.map((line) => `  ${line}`)];
}

function isSection(schema: JsonSchema): schema is Section {
  return schema.additionalProperties === false && schema.properties !== undefined;
}
