import type { Fleet, FleetMember } from "./fleet.ts";

const MOST_NAMESPACES = 200;

/**
 * Returns the test for a namespace filter. The whole name of a namespace selects only that one, so that `team-1` leaves
 * out `team-10`. Any other text selects all that contain it. An object with no namespace always passes.
 */
export function compileNamespaceFilter(
  typed: string | undefined,
  fleets: readonly Fleet[],
): (member: FleetMember) => boolean {
  const text = typed?.trim().toLowerCase();
  if (!text) return () => true;
  const isWhole = fleets.some((fleet) => fleet.listMembers().some(({ namespace }) => namespace === text));
  return ({ namespace }) => namespace === undefined || (isWhole ? namespace === text : namespace.includes(text));
}

/** Lists some of the objects' namespaces, for the filter to suggest. */
export function listNamespaces(members: readonly FleetMember[]): string[] {
  const namespaces = new Set<string>();
  for (const { namespace } of members) {
    if (namespace && namespaces.add(namespace).size === MOST_NAMESPACES) break;
  }
  return [...namespaces].sort();
}
