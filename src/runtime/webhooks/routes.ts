import { z } from "zod";
import type { CompiledController } from "../../core/controller.ts";
import type { Client } from "../../kube/client/client.ts";
import { parseAdmissionReview } from "../../kube/transport/object-limits.ts";
import { convertObject } from "../../resource/conversion/convert.ts";
import { messageOf } from "../../resource/errors.ts";
import { parseJson } from "../../resource/formats/json-text.ts";
import { groupOf, isRecord, type KubeObject } from "../../resource/object.ts";
import type { AnyResource, ResourceDefinition } from "../../resource/resource.ts";
import { CONVERSION_PATH, formatValidationPath } from "./address.ts";
import { TIMEOUT_SECONDS } from "./configuration.ts";
import type { WebhookNeeds } from "./needs.ts";
import { findWriteFault, type SpecWrite } from "./validate.ts";

/** Answers the body of one request. It throws a `SyntaxError` or a `ZodError` if that is malformed. */
export type WebhookRoute = (body: string) => object | Promise<object>;

/** The answer must arrive before the API server stops waiting, or the user would not learn the cause. */
const VALIDATE_TIMEOUT: number = TIMEOUT_SECONDS.validate * 1000 - 1000;

const objectSchema = z.looseObject({
  apiVersion: z.string(),
  kind: z.string(),
  metadata: z.looseObject({ annotations: z.record(z.string(), z.string()).optional() }),
}) as unknown as z.ZodType<KubeObject>;

const admissionSchema = z.object({
  request: z.object({
    uid: z.string(),
    name: z.string().optional(),
    namespace: z.string().optional(),
    subResource: z.string().optional(),
    requestResource: z.object({ version: z.string() }).optional(),
    object: objectSchema,
    oldObject: objectSchema.nullish(),
  }),
});

const conversionSchema = z.object({
  request: z.object({ uid: z.string(), desiredAPIVersion: z.string(), objects: z.array(objectSchema) }),
});

type AdmissionRequest = z.output<typeof admissionSchema>["request"];

/** Builds the routes of the webhook server, by path. */
export function buildWebhookRoutes({ validating, converted }: WebhookNeeds, client: Client): Map<string, WebhookRoute> {
  const routes = new Map<string, WebhookRoute>(
    validating.map((controller) => [formatValidationPath(controller.name), (body) => admit(controller, client, body)]),
  );
  return converted.length > 0 ? routes.set(CONVERSION_PATH, (body) => convert(converted, body)) : routes;
}

export function buildAdmissionAnswer(uid: string, fault: string | undefined): object {
  const status = fault === undefined ? undefined : { code: 422, reason: "Invalid", message: fault };
  return {
    apiVersion: "admission.k8s.io/v1",
    kind: "AdmissionReview",
    response: { uid, allowed: fault === undefined, status },
  };
}

async function admit(controller: CompiledController, client: Client, body: string): Promise<object> {
  const { request } = admissionSchema.parse(parseAdmissionReview(body));
  const deadline = new AbortController();
  const timer = setTimeout(
    () => deadline.abort(new Error(`it has not finished in ${VALIDATE_TIMEOUT / 1000} s`)),
    VALIDATE_TIMEOUT,
  );
  try {
    const write =
      request.subResource === "scale"
        ? await toScaledWrite(controller.resource, request, client, deadline.signal)
        : { object: request.object, previous: request.oldObject ?? undefined };
    const fault = write && (await findWriteFault(controller, write, { client, signal: deadline.signal }));
    return buildAdmissionAnswer(request.uid, fault);
  } finally {
    clearTimeout(timer);
  }
}

/** Works out the object that a request to `/scale` would give. Returns undefined if the object is gone. */
async function toScaledWrite(
  kind: AnyResource,
  { name = "", namespace, requestResource, object: scale }: AdmissionRequest,
  client: Client,
  signal: AbortSignal,
): Promise<SpecWrite | undefined> {
  const definition = kind.definition as ResourceDefinition;
  const version = requestResource?.version ?? definition.version;
  const path = (version === definition.version ? definition : definition.previous?.[version])?.scale?.spec;
  const previous = await client.get(kind, { name, namespace }, signal);
  if (!previous || !path) return undefined;
  // A Scale leaves out a count of zero.
  const replicas = (scale as { spec?: { replicas?: unknown } }).spec?.replicas ?? 0;
  const scaled = withField(convertObject(definition, previous, version), path.split(".").filter(Boolean), replicas);
  const object = convertObject(definition, scaled as KubeObject, definition.version);
  const generation = (previous.metadata.generation ?? 0) + 1;
  return { object: { ...object, metadata: { ...object.metadata, generation } }, previous };
}

function withField(parent: unknown, [key, ...rest]: string[], value: unknown): unknown {
  if (key === undefined) return value;
  const fields = isRecord(parent) ? parent : {};
  return { ...fields, [key]: withField(fields[key], rest, value) };
}

function convert(kinds: readonly AnyResource[], body: string): object {
  const { uid, desiredAPIVersion, objects } = conversionSchema.parse(parseJson(body)).request;
  const envelope = { apiVersion: "apiextensions.k8s.io/v1", kind: "ConversionReview" };
  try {
    const convertedObjects = objects.map((object) => {
      const { definition } = kinds.find((kind) => kind.kind === object.kind && groupOf(kind) === groupOf(object)) ?? {};
      if (!definition) throw new Error(`This operator has only one version of ${object.kind}.`);
      return convertObject(definition, object, desiredAPIVersion.slice(definition.group.length + 1));
    });
    return { ...envelope, response: { uid, result: { status: "Success" }, convertedObjects } };
  } catch (error) {
    return { ...envelope, response: { uid, result: { status: "Failure", message: messageOf(error) } } };
  }
}
