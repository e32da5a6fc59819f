import type { z } from "zod";
import { hasMailbox, MAX_MESSAGES } from "../mailbox.ts";
import { groupOf, type Kind } from "../object.ts";
import { toOpenApi } from "./openapi/convert.ts";
import type { OpenApiSchema } from "./openapi/schema.ts";
import type { AnyResource, PreviousVersion, PrinterColumn, ResourceDefinition } from "../resource.ts";
import { buildScale, buildSelectableFields } from "./field-paths.ts";

export const CRD: Kind = {
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  location: { plural: "customresourcedefinitions", namespaced: false },
};

export interface Crd {
  apiVersion: "apiextensions.k8s.io/v1";
  kind: "CustomResourceDefinition";
  metadata: { name: string; annotations?: Record<string, string> };
  spec: object;
}

/** How the API server reaches a webhook. */
export interface WebhookClient {
  url?: string;
  service?: { namespace: string; name: string; path: string; port: number };
  caBundle?: string;
}

const DEFAULT_COLUMNS: PrinterColumn[] = [
  { name: "Phase", jsonPath: ".status.phase" },
  { name: "Ready", jsonPath: '.status.conditions[?(@.type=="Ready")].status' },
  { name: "Age", jsonPath: ".metadata.creationTimestamp", type: "date" },
];

const text = (description: string): OpenApiSchema => ({ type: "string", description });

const STANDARD_STATUS: Record<string, OpenApiSchema> = {
  phase: text("The state that the resource's machine is in."),
  observedGeneration: {
    type: "integer",
    format: "int64",
    default: -1,
    description: "The generation that the machine last took.",
  },
  conditions: {
    type: "array",
    "x-kubernetes-list-type": "map",
    "x-kubernetes-list-map-keys": ["type"],
    items: {
      type: "object",
      required: ["type", "status"],
      properties: {
        type: { type: "string" },
        status: { type: "string", enum: ["True", "False", "Unknown"] },
        reason: { type: "string" },
        message: { type: "string" },
        observedGeneration: { type: "integer", format: "int64" },
        lastTransitionTime: { type: "string", format: "date-time" },
      },
    },
  },
};

const RUNTIME_STATUS: Record<string, OpenApiSchema> = {
  machine: {
    type: "object",
    description: "The checkpoint of the resource's machine, written by its controller.",
    "x-kubernetes-preserve-unknown-fields": true,
    "x-kubernetes-map-type": "atomic",
  },
  command: {
    type: "object",
    description: "A command for the machine. The controller clears it and puts the outcome in machine.lastCommand.",
    "x-kubernetes-map-type": "atomic",
    required: ["id", "type"],
    properties: {
      id: { ...text("Different for each command."), maxLength: 128 },
      type: { ...text("The command's name."), maxLength: 128 },
      data: { "x-kubernetes-preserve-unknown-fields": true, nullable: true },
      ifGeneration: { type: "integer", format: "int64", description: "Refuse unless this is the generation." },
      by: text("The sender's user name."),
    },
  },
};

const MAILBOX: OpenApiSchema = {
  type: "array",
  description:
    "Commands from other resources, oldest first. Each stays, with its outcome, until its sender removes it.",
  "x-kubernetes-list-type": "atomic",
  maxItems: MAX_MESSAGES,
  items: {
    type: "object",
    required: ["id", "type", "from"],
    properties: {
      id: { ...text("The same for each repeat of one call."), maxLength: 128 },
      type: { ...text("The command's name."), maxLength: 128 },
      data: { "x-kubernetes-preserve-unknown-fields": true, nullable: true },
      from: {
        type: "object",
        required: ["controller", "kind", "name", "uid", "runId"],
        properties: {
          controller: { type: "string" },
          kind: { type: "string" },
          name: { type: "string" },
          namespace: { type: "string" },
          uid: { type: "string" },
          runId: text("The run of the task that sent it."),
        },
      },
      by: text("The user name of the sender's controller."),
      traceparent: { ...text("The span of the task that sent it, if that is traced."), maxLength: 55 },
      outcome: { type: "string", enum: ["accepted", "refused"] },
      reason: text("Why it was refused."),
    },
  },
};

/** What differs between the versions of a kind. */
type VersionDefinition = Omit<PreviousVersion, "up" | "down"> & Pick<ResourceDefinition, "rules">;

/**
 * The CRD of a resource made by `defineResource`. Throws if a schema has no structural form. It has the previous
 * versions only if it is told where their `conversion` is served, since the API server would otherwise misread them.
 */
export function toCrd(resource: AnyResource, annotations?: Record<string, string>, conversion?: WebhookClient): Crd {
  const { definition, location } = resource;
  if (!definition || !location) throw new Error(`${resource.kind} is defined elsewhere, so it has no CRD to print.`);
  const { group, kind, shortNames, printerColumns = DEFAULT_COLUMNS } = definition;
  const previous = conversion ? Object.entries(definition.previous ?? {}) : [];
  // A column that reads the spec fits only the version that it was written for.
  const sharedColumns = printerColumns.filter(({ jsonPath }) => !jsonPath.startsWith(".spec"));
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: formatCrdName(resource), annotations },
    spec: {
      group,
      scope: location.namespaced ? "Namespaced" : "Cluster",
      names: { kind, listKind: `${kind}List`, plural: location.plural, singular: kind.toLowerCase(), shortNames },
      versions: [
        buildVersion(definition, definition.version, { ...definition, printerColumns }),
        ...previous.map(([name, other]) => buildVersion(definition, name, { printerColumns: sharedColumns, ...other })),
      ],
      ...(previous.length > 0 && {
        conversion: { strategy: "Webhook", webhook: { conversionReviewVersions: ["v1"], clientConfig: conversion } },
      }),
    },
  };
}

export function formatCrdName(kind: Kind): string {
  return `${kind.location?.plural}.${groupOf(kind)}`;
}

function buildVersion(definition: ResourceDefinition, name: string, version: VersionDefinition): object {
  const storage = name === definition.version;
  const title = storage ? definition.kind : `${definition.kind} ${name}`;
  const spec = buildObjectSchema(title, "spec", version.spec);
  const schema: OpenApiSchema = {
    type: "object",
    description: definition.description,
    required: (spec.required ?? spec.oneOf ?? spec.anyOf)?.length ? ["spec"] : undefined,
    properties: {
      apiVersion: { type: "string" },
      kind: { type: "string" },
      metadata: { type: "object" },
      spec,
      status: buildStatusSchema(definition),
    },
    "x-kubernetes-validations": version.rules,
  };
  return {
    name,
    served: version.served ?? true,
    storage,
    subresources: { status: {}, ...(version.scale && { scale: buildScale(title, schema, version.scale) }) },
    additionalPrinterColumns: version.printerColumns?.map((column) => ({ ...column, type: column.type ?? "string" })),
    ...(version.selectableFields && {
      selectableFields: buildSelectableFields(title, schema, version.selectableFields),
    }),
    schema: { openAPIV3Schema: schema },
  };
}

function buildObjectSchema(title: string, part: "spec" | "status", given: z.ZodType | undefined): OpenApiSchema {
  const schema = given ? toOpenApi(given, `${title} ${part}`) : { type: "object" as const };
  if (
    schema.type !== "object" ||
    (part === "status" && (schema.additionalProperties ?? schema.oneOf ?? schema.anyOf))
  ) {
    throw new Error(`The ${part} of ${title} must be an object schema, such as z.object({}).`);
  }
  return schema;
}

function buildStatusSchema(definition: ResourceDefinition): OpenApiSchema {
  // Nothing is required at the top: status is filled in bit by bit, and a stalled object has only conditions.
  const { required: _, properties = {}, ...own } = buildObjectSchema(definition.kind, "status", definition.status);
  const runtimeFields = hasMailbox({ definition }) ? { ...RUNTIME_STATUS, mailbox: MAILBOX } : RUNTIME_STATUS;
  const taken = Object.keys(runtimeFields).find((field) => field in properties);
  if (taken) throw new Error(`The status of ${definition.kind} cannot have a field "${taken}": the runtime uses it.`);
  return {
    ...own,
    // Without this default, tools that follow kstatus would consider a new object with no status to be up to date.
    default: { observedGeneration: -1 },
    properties: { ...STANDARD_STATUS, ...properties, ...runtimeFields },
  };
}
