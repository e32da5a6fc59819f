import { isUtf8 } from "node:buffer";
import {
  ApiError,
  externalResource,
  type Kube,
  type KubeObject,
  messageOf,
  Secret,
  ServiceAccount,
  type TaskArgs,
  TerminalError,
} from "kubactor";
import type { PromiseActorLogic } from "xstate";
import { Budget } from "../jsonpath/evaluate.ts";
import { decodeBase64, mapValues, rethrowWithPrefix, replaceSecret } from "../secrets.ts";
import { renderContent } from "./content.ts";
import { expandExpressions, isPlain } from "./expand.ts";
import { SecretTemplate } from "./resource.ts";

/** The output of rendering. If an input does not exist, `missing` is the message that says so. */
export type RenderResult = { missing?: string };
export type SecretTemplateTasks = { render: PromiseActorLogic<RenderResult, undefined> };

type InputReference = SecretTemplate["spec"]["inputResources"][number]["ref"];
type ReadInput = (reference: InputReference, name: string) => Promise<KubeObject>;

export const CONSENT = "secretgen.kubactor.dev/allow-templates";

export function isSecret({ apiVersion, kind }: Pick<KubeObject, "apiVersion" | "kind">): boolean {
  return apiVersion === Secret.apiVersion && kind === Secret.kind;
}

/**
 * Creates the task that renders a SecretTemplate. With `needsConsent`, it reads as a ServiceAccount only if that has
 * the consent annotation.
 */
export function createTasks(needsConsent: boolean): SecretTemplateTasks {
  const render = SecretTemplate.task(
    async (args): Promise<RenderResult> => {
      try {
        const { missing } = await renderWith(args, needsConsent);
        // The message is stored in the context, and may contain a secret value as part of a computed name.
        return { missing: args.secrets.redact(missing) };
      } catch (error) {
        // Inputs that are read as a ServiceAccount are not watched, so only a retry can find that they have changed.
        const isFinal = error instanceof TerminalError && !args.resource.spec.serviceAccountName;
        throw new (isFinal ? TerminalError : Error)(messageOf(args.secrets.redact(error)));
      }
    },
    {
      examples: {
        rendered: {},
        "an input is missing": { missing: 'cannot fetch input resource db: secrets "db" not found' },
      },
    },
  );
  return { render };
}

async function renderWith({ resource, kube }: TaskArgs<SecretTemplate>, needsConsent: boolean): Promise<RenderResult> {
  const { inputResources, serviceAccountName, template } = resource.spec;
  if (!template) throw new TerminalError("spec.template: must be given");
  if (!serviceAccountName && !inputResources.every(({ ref }) => isSecret(ref))) {
    throw new TerminalError("unable to load non-secrets without a specified serviceaccount");
  }
  const read = serviceAccountName
    ? await createAccountInputReader(kube, serviceAccountName, needsConsent).catch(
        rethrowWithPrefix("unable to load client for reading Input Resources"),
      )
    : createSecretInputReader(kube);

  const inputs: Record<string, KubeObject> = Object.create(null);
  const budget = new Budget();
  for (const { name: alias, ref } of inputResources) {
    let name: string;
    try {
      name = expandExpressions(ref.name, inputs, budget);
    } catch (error) {
      throw new TerminalError(`unable to resolve input resource ${alias}: ${messageOf(error)}`);
    }
    try {
      inputs[alias] = withDecodedData(await read(ref, name));
    } catch (error) {
      const message = `cannot fetch input resource ${name}: ${messageOf(error)}`;
      if (error instanceof ApiError && error.status === 404) return { missing: message };
      throw new Error(message);
    }
  }
  await refuseCycle(kube, resource.metadata.name, inputs);
  await replaceSecret(kube, resource.metadata.name, renderContent(template, inputs, budget)).catch(
    rethrowWithPrefix("creating/updating secret"),
  );
  return {};
}

function createSecretInputReader(kube: Kube): ReadInput {
  return async (reference, name) => {
    // The controller already watches the names that are written plainly in the spec. A computed name needs its own
    // watch.
    if (!isPlain(reference.name) && isName(name)) {
      await kube.watch(Secret, { name, metadataOnly: true });
    }
    const secret = await kube.get(Secret, name);
    if (!secret) throw new ApiError(404, "NotFound", `secrets "${name}" not found`);
    return secret;
  };
}

async function createAccountInputReader(kube: Kube, account: string, needsConsent: boolean): Promise<ReadInput> {
  if (needsConsent && (await kube.get(ServiceAccount, account))?.metadata.annotations?.[CONSENT] !== "true") {
    throw new Error(`the ServiceAccount ${account} needs the annotation ${CONSENT}: "true"`);
  }
  const other = await kube.as(account);
  return ({ apiVersion, kind }, name) => other.read(externalResource(apiVersion, kind), name);
}

/**
 * Adds the decoded data to a Secret as `stringData`. The property is not enumerable, so an expression that prints a
 * whole Secret prints the same as in secretgen-controller.
 */
function withDecodedData(object: KubeObject): KubeObject {
  if (!isSecret(object)) return object;
  const texts = mapValues(
    (object as Secret).data,
    (value, key): PropertyDescriptor => ({
      enumerable: true,
      get(): string {
        if (!isUtf8(Buffer.from(value, "base64"))) throw new Error(`${key} is not text, so use it through data`);
        return decodeBase64(value);
      },
    }),
  );
  return Object.defineProperty(object, "stringData", { value: Object.defineProperties({}, texts) });
}

/** Throws if the inputs lead back to the template's own Secret. Such templates would rewrite each other without end. */
async function refuseCycle(kube: Kube, own: string, inputs: Record<string, KubeObject>): Promise<void> {
  const isRendered = ({ metadata }: KubeObject): boolean =>
    metadata.ownerReferences?.some(({ kind }) => kind === SecretTemplate.kind) === true;
  const names = new Set(
    Object.values(inputs)
      .filter((input) => isSecret(input) && isRendered(input))
      .map(({ metadata }) => metadata.name),
  );
  for (const name of names) {
    if (name === own) {
      throw new Error(
        "spec.inputResources: the inputs lead back to this template's own Secret. Remove an input to break the cycle",
      );
    }
    const references = (await kube.get(SecretTemplate, name))?.spec.inputResources ?? [];
    for (const { ref } of references) if (isSecret(ref) && isName(ref.name)) names.add(ref.name);
  }
}

function isName(text: string): boolean {
  return /^[a-z0-9][-.a-z0-9]{0,252}$/.test(text);
}
