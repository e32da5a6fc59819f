import { parentPort } from "node:worker_threads";
import type { Outline } from "../../src/core/outline/format.ts";
import { layOut } from "../chart/layout.ts";

// The worker thread of `LayoutPool`. A failure is left unhandled, which ends the thread and so tells the pool.
parentPort?.on("message", (outline: Outline) => void layOut(outline).then((layout) => parentPort?.postMessage(layout)));
