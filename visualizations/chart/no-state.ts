/** The path under which objects are counted that are in no state of their chart, as before their first reconcile. */
export const NO_STATE = "(no state)";
