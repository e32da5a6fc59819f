/** A directed graph, given as the function from a vertex to the vertices that it has an edge to. */
export type Successors<T> = (vertex: T) => readonly T[];

/** Finds the strongly connected components among the vertices that `starts` lead to, by Tarjan's algorithm. */
export function findComponents<T>(starts: Iterable<T>, next: Successors<T>): T[][] {
  const components: T[][] = [];
  const open: T[] = [];
  /** A vertex's place in `open`, or Infinity once it has a component. */
  const places = new Map<T, number>();
  // An explicit stack replaces recursion, because a long chain of states would overflow the call stack.
  const trail: { place: number; lowest: number; rest: T[] }[] = [];
  const visit = (vertex: T): void => {
    places.set(vertex, open.length);
    trail.push({ place: open.length, lowest: open.length, rest: [...next(vertex)] });
    open.push(vertex);
  };

  for (const start of starts) {
    if (!places.has(start)) visit(start);
    for (let top = trail.at(-1); top; top = trail.at(-1)) {
      const vertex = top.rest.pop();
      if (vertex !== undefined) {
        if (places.has(vertex)) top.lowest = Math.min(top.lowest, places.get(vertex) as number);
        else visit(vertex);
        continue;
      }
      trail.pop();
      const parent = trail.at(-1);
      if (parent) parent.lowest = Math.min(parent.lowest, top.lowest);
      if (top.lowest < top.place) continue;
      const component = open.splice(top.place);
      for (const member of component) places.set(member, Infinity);
      components.push(component);
    }
  }
  return components;
}

/**
 * Finds the traps: the components that no edge leads out of. Every vertex leads into a trap, so a trap is where a
 * machine that gets stuck ends up.
 */
export function findTraps<T>(starts: Iterable<T>, next: Successors<T>): T[][] {
  return findComponents(starts, next).filter((component) => {
    const members = new Set(component);
    return component.every((vertex) => next(vertex).every((other) => members.has(other)));
  });
}

/** Finds the components that contain a cycle. */
export function findCycles<T>(starts: Iterable<T>, next: Successors<T>): T[][] {
  return findComponents(starts, next).filter(
    (component) => component.length > 1 || component.some((vertex) => next(vertex).includes(vertex)),
  );
}

/** Finds `starts` and every vertex that they lead to. */
export function findReachable<T>(starts: Iterable<T>, next: Successors<T>): Set<T> {
  const found = new Set(starts);
  for (const vertex of found) for (const other of next(vertex)) found.add(other);
  return found;
}

/** The vertices from which one of the goals can be reached. */
export function findLeadingTo<T>(goals: Iterable<T>, starts: Iterable<T>, next: Successors<T>): Set<T> {
  const before = new Map<T, T[]>();
  for (const vertex of findReachable(starts, next)) {
    for (const other of next(vertex)) {
      if (!before.get(other)?.push(vertex)) before.set(other, [vertex]);
    }
  }
  return findReachable(goals, (vertex) => before.get(vertex) ?? []);
}
