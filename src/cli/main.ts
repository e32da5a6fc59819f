#!/usr/bin/env node

import { runProcess } from "./process.ts";

let onFailure: ((error: unknown) => void) | undefined;
await runProcess(
  async () => {
    if (process.argv[2] === "dev-worker") onFailure = (await import("./dev/report-failures.ts")).reportFailures();
    return (await import("./program.ts")).createProgram();
  },
  (error) => onFailure?.(error),
);
