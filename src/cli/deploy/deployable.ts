import { existsSync } from "node:fs";
import type { Logger } from "pino";
import { type CompiledController, type Controller, getCompiled } from "../../core/controller.ts";
import { locateBuiltInKind, listKindsDefinedBy, locateKind } from "../../operands/manifests/kinds.ts";
import type { Kind } from "../../resource/object.ts";
import type { AnyRight } from "../../resource/right.ts";
import { deriveRights } from "../../runtime/rights.ts";
import { findWebhookNeeds, type WebhookNeeds } from "../../runtime/webhooks/needs.ts";
import type { ManifestsFlags } from "../flags/manifests.ts";
import { readFlags } from "../flags/operator.ts";
import { MAX_NAME_LENGTH } from "../flags/parse.ts";
import { readCrds } from "../import/read-crds.ts";
import type { LoadedModule } from "../load.ts";
import { createControllersOffline } from "../offline.ts";

/** The controllers of a release, and what follows from them. */
export interface Release {
  modules: readonly LoadedModule[];
  controllers: readonly Controller[];
  compiled: readonly CompiledController[];
  /** What the controllers themselves need, with the plural and scope of each kind where those are known. */
  rights: readonly AnyRight[];
  webhooks: WebhookNeeds | undefined;
}

/** A release with the flags that deploy it. A chart has all this built in. */
export interface Deployable extends Release {
  /** The flags of `manifests`, with those of the operators' own options. */
  flags: ManifestsFlags;
}

export async function readDeployable(
  modules: readonly LoadedModule[],
  flags: ManifestsFlags,
  log?: Logger,
): Promise<Deployable> {
  return { ...describeRelease(modules, await createControllersOffline(modules, flags, false, log), flags), flags };
}

/** `flags` has the operators' own options. */
export function describeRelease(
  modules: readonly LoadedModule[],
  controllers: readonly Controller[],
  flags: object,
): Release {
  const defined = modules.flatMap((module) => readDefinedKinds(module, flags));
  const withLocation = <T extends { resource: Kind }>(entry: T): T => ({
    ...entry,
    resource: locateKind(entry.resource, [...defined, locateBuiltInKind(entry.resource)]),
  });
  const compiled = controllers.map(getCompiled).map(withLocation);
  const rights = compiled.flatMap(deriveRights).map(withLocation);
  return { modules, controllers, compiled, rights, webhooks: findWebhookNeeds(compiled) };
}

/** The name of the account, the workload and the Lease, unless `--name` gives another. */
export function formatDefaultName({ modules: [module], compiled: [controller] }: Release): string {
  const word = module?.builtIn ? module.name : (controller?.resource.kind.toLowerCase() ?? "kubactor");
  const suffix = "-operator";
  return word.slice(0, MAX_NAME_LENGTH - suffix.length) + suffix;
}

/** Returns the options that the operators ask to be deployed with. */
export function readDeployedOptions(modules: readonly LoadedModule[], image: string): Record<string, unknown> {
  return Object.assign({}, ...modules.map(({ operator }) => operator.deployed?.({ image })));
}

/** Reads the kinds that an operator's own CRD files define, for their plurals and scopes. */
function readDefinedKinds({ operator }: LoadedModule, flags: object): Kind[] {
  const options = operator.options ? readFlags(operator.options, flags) : {};
  const paths = operator.crdPaths?.({ options }).filter((path) => existsSync(path)) ?? [];
  return paths.flatMap(readCrds).flatMap(({ object }) => listKindsDefinedBy(object));
}
