import { z } from "zod";
import type { Manifest } from "../resource/crd/admission-policy.ts";
import { buildCommandPolicy, type CommandFields } from "../resource/crd/command-policy.ts";
import { hasMailbox } from "../resource/mailbox.ts";
import { sameKind } from "../resource/object.ts";
import type { CompiledController } from "./controller.ts";
import { findPins } from "./outline/pins.ts";

/** Builds the policy that says who may send which command, with its binding, for each kind that has commands. */
export function buildCommandPolicies(controllers: readonly CompiledController[]): Manifest[] {
  const receivers = controllers.filter(({ resource }) => hasMailbox(resource));
  return receivers.flatMap((controller) => {
    const { definition, location } = controller.resource;
    const ofKind = receivers.filter(({ resource }) => sameKind(resource, controller.resource));
    if (!definition || !location || ofKind[0] !== controller) return [];
    return buildCommandPolicy(definition, location.plural, collectCommandFields(ofKind));
  });
}

function collectCommandFields(controllers: readonly CompiledController[]): CommandFields {
  const mappings = controllers.flatMap(({ options }) => options.commands ?? []);
  const pinned = controllers
    .flatMap(({ commands }) => Object.values(commands))
    .flatMap((schema) => findPins(z.toJSONSchema(schema, { io: "input", unrepresentable: "any" })))
    .flatMap(({ place, reviews }) => [place, ...reviews])
    .flatMap((place) => /^status\.([^.]+)/.exec(place)?.[1] ?? []);
  return {
    typeFields: mappings.flatMap(({ typeField }) => typeField ?? []),
    ownedFields: mappings.flatMap(({ fields = {} }) => Object.entries(fields)),
    hasUnnamedFields: mappings.some(({ typeField, fields }) => typeField === undefined && fields === undefined),
    pinnedFields: [...new Set(pinned)],
  };
}
