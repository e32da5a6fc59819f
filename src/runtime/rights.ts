import type { CompiledController } from "../core/controller.ts";
import { CONTROLLER_REVISION } from "../kube/apply/cascade-marker.ts";
import { Lease } from "../resource/built-in.ts";
import { COMMANDS_SUBRESOURCE } from "../resource/crd/command-policy.ts";
import { CRD } from "../resource/crd/crd.ts";
import { hasMailbox } from "../resource/mailbox.ts";
import { groupOf, type Kind } from "../resource/object.ts";
import type { AnyRight, Right } from "../resource/right.ts";
import { EVENT } from "./observability/event-recorder.ts";

const READ = ["get", "list", "watch"] as const;

/** The rights that the runtime needs for a controller, and those that the controller declares for its tasks. */
export function deriveRights(controller: CompiledController): AnyRight[] {
  const { resource, options, chart } = controller;
  const { owns = [], watches = [], sends = [], rights = [] } = options;
  const mayHaveChildren = owns.length > 0 || rights.some(({ verbs }) => verbs.includes("create"));
  return [
    { resource, verbs: chart.handlesDeletion || options.finalizer?.replaces?.length ? [...READ, "patch"] : READ },
    { resource, subresource: "status", verbs: statusVerbs(controller) },
    // Some clusters ask for this before they allow an owner reference that blocks deletion.
    { resource, subresource: "finalizers", verbs: mayHaveChildren ? ["update"] : [] },
    ...owns.map(
      (entry): Right => ({
        resource: "resource" in entry ? entry.resource : entry,
        verbs: [...READ, "create", "patch", "delete"],
      }),
    ),
    // Any child may be put outside its owner's namespace, and the owner then needs a cascade marker.
    {
      resource: CONTROLLER_REVISION,
      verbs: owns.length > 0 && resource.location?.namespaced !== false ? ["get", "create", "patch", "delete"] : [],
    },
    ...watches.map(
      ({ resource: watched, namespace, name }): Right => ({
        resource: watched,
        verbs: READ,
        namespace,
        names: name ? [name] : undefined,
      }),
    ),
    ...sends.flatMap((receiver) => commandRights(receiver, Object.keys(receiver.definition?.commands ?? {}))),
    // Events about a cluster-scoped object are kept in the namespace `default`.
    {
      resource: EVENT,
      verbs: ["create", "patch"],
      namespace: resource.location?.namespaced === false ? "default" : undefined,
    },
    ...rights,
  ];
}

export function electionRights(namespace: string): Right[] {
  return [{ resource: Lease, verbs: [...READ, "create", "update"], namespace }];
}

/** What a person needs to send these commands with `send` or the visualizer, and to `describe` their receiver. */
export function senderRights(resource: Kind, commands: readonly string[]): AnyRight[] {
  return [...commandRights(resource, commands), chartRight(resource), { resource: EVENT, verbs: ["list", "watch"] }];
}

/** The right to read a kind's chart, which is in its CRD. */
export function chartRight(resource: Kind): Right {
  return { resource: CRD, verbs: ["get"], names: [`${resource.location?.plural}.${groupOf(resource)}`] };
}

function commandRights(resource: Kind, commands: readonly string[]): AnyRight[] {
  return [
    { resource, verbs: READ },
    { resource, subresource: "status", verbs: ["patch"] },
    { resource, subresource: COMMANDS_SUBRESOURCE, verbs: commands },
  ];
}

function statusVerbs({ resource, options, durable }: CompiledController): Right["verbs"] {
  if (options.checkpoint === "auto" || (durable && !options.trim)) return ["update", "patch"];
  const projects = !resource.builtIn || options.status !== undefined || options.projection !== undefined;
  if (!durable && (!projects || options.metadataOnly)) return [];
  // The command policy asks for `update` even if the write is a patch. A kind that is defined elsewhere may have one.
  const mayHavePolicy = resource.definition ? hasMailbox(resource) : !resource.builtIn;
  return mayHavePolicy ? ["update", "patch"] : ["patch"];
}
