import { type AnyActorLogic, type AnyActorScope, type AnyMachineSnapshot, transition } from "xstate";

/** Stands for the parent in the `sendParent` of any machine. */
export const PARENT_REF = {};

/** XState builds an actor and a system for each call of `transition`, which costs more than most transitions. */
let idleScope: AnyActorScope | undefined;

/**
 * Like XState's `transition`, returns the next snapshot and the actions that would have run. `compute` is a method of a
 * machine. All calls share one actor that is never started.
 */
export function collectEffects(compute: (scope: AnyActorScope) => AnyMachineSnapshot): [AnyMachineSnapshot, unknown[]] {
  const scope = idleScope ?? createScope();
  const effects: unknown[] = [];
  idleScope = undefined;
  const snapshot = compute({ ...scope, actionExecutor: (effect) => void effects.push(effect) });
  // A chart that uses `systemId` is refused, but only after XState has registered that id.
  if (Object.keys(scope.system.getAll()).length === 0) idleScope = scope;
  return [snapshot, effects];
}

function createScope(): AnyActorScope {
  const logic: AnyActorLogic = {
    transition: (_snapshot, _event, scope) => scope,
    getInitialSnapshot: () => ({}),
    getPersistedSnapshot: (snapshot) => snapshot,
  };
  const [scope]: [AnyActorScope, unknown] = transition(logic, {}, { type: "scope" });
  // XState looks for the target of `sendParent` on the actor. Events that it is sent would pile up in its mailbox.
  Object.assign(scope.self, { _parent: PARENT_REF, send: (): void => {} });
  return scope;
}
