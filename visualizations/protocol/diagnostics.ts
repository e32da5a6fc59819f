/** A mistake in a chart, as `kubactor verify` reports it. */
export interface ChartFinding {
  state: string;
  /** The names of the child machines that lead to the state, as in `outer>inner`. */
  machine?: string;
  rule: string;
  problem: string;
  fix: string;
}

/** An error under `kubactor dev`, which stays until an edit mends it. */
export interface DevProblem {
  /** What went wrong with: the controllers, which then do not run, or an example, which was not applied. */
  subject: "controllers" | "example";
  message: string;
  /** The path from the folder in which `dev` was started. */
  file?: string | undefined;
  line?: number | undefined;
  /** The text of that line. */
  source?: string | undefined;
}

/** What is known about the controller of one kind, apart from its objects. */
export interface KindDiagnostics {
  /** Under `kubactor dev`, the findings of `verify` that are not waived. */
  findings?: readonly ChartFinding[] | undefined;
  /** Why it is unknown whether the controller is running, if it is. */
  unknownLiveness?: string | undefined;
}

export interface Diagnostics {
  problems?: readonly DevProblem[] | undefined;
}
