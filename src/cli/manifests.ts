import { existsSync } from "node:fs";
import { type CompiledController, getCompiled } from "../core/controller.ts";
import { asKnownKind, kindsDefinedBy, locate } from "../operands/manifests/kinds.ts";
import type { Kind, LabelSelector } from "../resource/object.ts";
import { selectorText } from "../resource/selector.ts";
import { electionRights, deriveRights, senderRights } from "../runtime/rights.ts";
import { roleProtectionRights } from "../runtime/role-protection.ts";
import { crdsOf, policiesFor } from "./crds.ts";
import { grant, lacksRightToGrant, lend, nameOf, nameOfExtraBinding, pluralFor, roleOf } from "./deploy/rbac.ts";
import { workloadOf } from "./deploy/workload.ts";
import { LONGEST_NAME } from "./flags.ts";
import { formatYaml } from "./format-objects.ts";
import { readCrds } from "./import/read-crds.ts";
import type { Loaded } from "./load.ts";
import { controllersOffline } from "./offline.ts";
import { readFlags, writeFlags } from "./operator-flags.ts";

interface Flags {
  image: string;
  namespace: string;
  name?: string;
  replicas: number;
  shards?: number;
  watchNamespace?: string[];
  selector?: LabelSelector;
  bindRole?: string;
}

export async function manifests(modules: readonly Loaded[], given: Flags): Promise<void> {
  const { image, namespace, replicas, shards, selector, bindRole } = given;
  if (!/^\S+$/.test(image)) throw new Error("--image must name an image, such as registry.example.com/operator:1.0.");
  const flags: Flags = Object.assign({}, ...modules.map(({ operator }) => operator.deployed?.({ image })), given);
  const controllers = await controllersOffline(modules, flags);
  const defined = modules.flatMap((module) => kindsDefinedFor(module, flags));
  const located = <T extends { resource: Kind }>(user: T): T => ({
    ...user,
    resource: locate(user.resource, [...defined, asKnownKind(user.resource)]),
  });
  const compiled = controllers.map(getCompiled).map(located);
  const account = { name: given.name ?? defaultName(modules[0], compiled[0]), namespace };
  const served = given.watchNamespace?.length ? given.watchNamespace : undefined;
  const cleansUp = compiled.some(({ chart }) => chart.handlesDeletion);
  const protectedRoles =
    served && cleansUp ? [nameOf(account), ...(bindRole ? [nameOfExtraBinding(account, bindRole)] : [])] : [];
  const rights = [
    ...compiled.flatMap(deriveRights).map(located),
    ...electionRights(namespace),
    ...(served && cleansUp ? roleProtectionRights(protectedRoles, served) : []),
  ];
  const sending = compiled.flatMap(senderRights);
  const args = [
    ...modules.map(({ name }) => name),
    ...modules.flatMap(({ operator }) => (operator.options ? writeFlags(operator.options, flags) : [])),
    ...(served ? [`--namespace=${served.join()}`] : []),
    ...protectedRoles.map((role) => `--protect-role=${role}`),
    ...(selector ? [`--selector=${selectorText(selector)}`] : []),
  ];

  const guessed = rights.flatMap(({ resource }) =>
    resource.location ? [] : `${pluralFor(resource)} for ${resource.kind}`,
  );
  if (guessed.length > 0) {
    console.error(
      `These plurals are guessed, and taken to be namespaced: ${[...new Set(guessed)].join(", ")}. Check the roles, or give each its plural and scope with externalResource.`,
    );
  }
  if (!bindRole && lacksRightToGrant(rights)) {
    console.error(
      "It makes roles or bindings, and Kubernetes lets it grant only rights that it holds. Add those to its rights or with --bind-role, or else add the verbs escalate and bind on the roles.",
    );
  }
  const made = [
    ...grant(account, rights, served),
    ...(bindRole ? lend(account, bindRole, served) : []),
    ...(sending.length > 0 ? [roleOf(`${nameOf(account)}:send`, sending)] : []),
    ...workloadOf({ ...account, image, args, replicas, shards }),
  ];
  const labels = { "app.kubernetes.io/name": account.name, "app.kubernetes.io/managed-by": "kubactor" };
  const labelled = made.map((manifest) => ({ ...manifest, metadata: { ...manifest.metadata, labels } }));
  process.stdout.write(formatYaml([...crdsOf(controllers), ...policiesFor(modules, controllers), ...labelled]));
}

function kindsDefinedFor({ operator }: Loaded, flags: Flags): Kind[] {
  const options = operator.options ? readFlags(operator.options, flags) : {};
  const paths = operator.crdPaths?.({ options }).filter((path) => existsSync(path)) ?? [];
  return paths.flatMap(readCrds).flatMap(({ object }) => kindsDefinedBy(object));
}

function defaultName(module: Loaded | undefined, controller: CompiledController | undefined): string {
  const word = module?.builtIn ? module.name : (controller?.resource.kind.toLowerCase() ?? "kubactor");
  const suffix = "-operator";
  return word.slice(0, LONGEST_NAME - suffix.length) + suffix;
}
