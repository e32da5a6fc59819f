import type { CompiledController } from "../core/controller.ts";
import { CONTROLLER_REVISION } from "../kube/apply/cascade-marker.ts";
import { Lease } from "../resource/built-in.ts";
import type { Right } from "../resource/right.ts";
import { EVENT } from "./observability/event-recorder.ts";

const READ = ["get", "list", "watch"] as const;

/** The rights that the runtime needs for a controller, and those that the controller declares for its tasks. */
export function deriveRights(controller: CompiledController): Right[] {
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
    ...sends.flatMap((receiver): Right[] => [
      { resource: receiver, verbs: READ },
      { resource: receiver, subresource: "status", verbs: ["patch"] },
    ]),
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

/** What a person needs for `send` and the visualizer's buttons. */
export function senderRights({ resource, commands, durable }: CompiledController): Right[] {
  if (!durable || Object.keys(commands).length === 0) return [];
  return [
    { resource, verbs: READ },
    { resource, subresource: "status", verbs: ["patch"] },
  ];
}

function statusVerbs({ resource, options, durable }: CompiledController): Right["verbs"] {
  if (options.checkpoint === "auto") return ["update", "patch"];
  if (durable) return options.trim ? ["patch"] : ["update", "patch"];
  const projects = !resource.builtIn || options.status !== undefined || options.projection !== undefined;
  return projects && !options.metadataOnly ? ["patch"] : [];
}
