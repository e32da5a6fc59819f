import { stripControlCharacters } from "../log.ts";

/** The part of `show -json` that is read here. */
export interface PlanJson {
  variables?: Record<string, { value?: unknown }>;
  configuration?: { root_module?: { variables?: Record<string, { sensitive?: boolean }> } };
  resource_changes?: ResourceChange[];
  action_invocations?: { address: string }[];
  output_changes?: Record<string, PlannedChange>;
}

interface ResourceChange {
  address: string;
  previous_address?: string;
  /** It is set for an old object that a replacement has left behind. */
  deposed?: string;
  change: PlannedChange;
}

interface PlannedChange {
  actions: string[];
  importing?: object;
  before?: unknown;
  after?: unknown;
  before_sensitive?: unknown;
  after_sensitive?: unknown;
}

/** Each action with its sign, the most harmful first. */
const SIGNS: Record<string, string> = {
  destroy: "-",
  replace: "-/+",
  forget: ".",
  update: "~",
  create: "+",
  invoke: "!",
  import: "<-",
  move: "->",
  read: "<=",
};

/**
 * Lists what a plan does, one line for each action. Only the keys in addresses are redacted, since all else comes from
 * the code and not from a value. So no secret value, however it is chosen, can hide an action, a type or a name.
 */
export function listChanges(plan: PlanJson, redact: (text: string) => string): string {
  const show = (address: string): string =>
    stripControlCharacters(address.replace(/(?<=\[")[^"\\]*(?:\\.[^"\\]*)*(?="\])/g, redact)).replaceAll("\n", " ");
  const entries = [
    ...(plan.resource_changes ?? []).flatMap((change) => {
      const { address, previous_address: previous, deposed } = change;
      const notes = [previous && ` (moved from ${show(previous)})`, deposed && " (a deposed object)"].filter(Boolean);
      return listActions(change).map((action) => ({ action, subject: show(address) + notes.join("") }));
    }),
    ...(plan.action_invocations ?? []).map(({ address }) => ({ action: "invoke", subject: show(address) })),
  ];
  // An action that is unknown here, from a newer Terraform, is listed under its own name before all others.
  const rankOf = (action: string): number => Object.keys(SIGNS).indexOf(action);
  const actions = [...new Set(entries.map(({ action }) => action))].sort((a, b) => rankOf(a) - rankOf(b));
  const groups = actions.map((action) => ({ action, members: entries.filter((entry) => entry.action === action) }));
  const outputs = Object.entries(plan.output_changes ?? {}).filter(([, change]) => change.actions.join() !== "no-op");
  return [
    `# Changes: ${groups.map(({ action, members }) => `${members.length} to ${action}`).join(", ") || "none to resources"}.`,
    ...groups.flatMap(({ action, members }) =>
      members.map(({ subject }) => `${(SIGNS[action] ?? "?").padStart(3)} ${action.padEnd(7)} ${subject}`),
    ),
    ...(outputs.length > 0 ? [`# Outputs that change: ${outputs.map(([name]) => name).join(", ")}.`] : []),
  ].join("\n");
}

function listActions({ change: { actions, importing }, previous_address: previous }: ResourceChange): string[] {
  const own =
    actions.includes("delete") && actions.includes("create")
      ? ["replace"]
      : actions.filter((action) => action !== "no-op").map((action) => (action === "delete" ? "destroy" : action));
  return [...own, ...(importing ? ["import"] : []), ...(previous && own.length === 0 ? ["move"] : [])];
}
