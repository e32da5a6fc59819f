#!/usr/bin/env node

import { runProcess } from "./process.ts";

await runProcess(async () => (await import("./program.ts")).createProgram());
