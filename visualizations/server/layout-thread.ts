import { parentPort } from "node:worker_threads";
import type { Outline } from "../../src/core/outline/format.ts";
import { layOut } from "../chart/layout.ts";

// A failure goes unhandled, which ends this thread and tells its owner.
parentPort?.on("message", (outline: Outline) => void layOut(outline).then((scene) => parentPort?.postMessage(scene)));
