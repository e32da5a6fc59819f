import { stripVTControlCharacters } from "node:util";
import { type KubeObject, stringifyJson, type TaskArgs } from "kubactor";
import { parseJsonObject, replaceOutsideStrings } from "../json.ts";
import { isRecord } from "../objects.ts";

/** What ansible-runner reports. A line of Ansible's own output is a `verbose` event. */
export interface JobEvent {
  /** The event's type, such as `playbook_on_task_start` or `runner_on_ok`. */
  event: string;
  uuid?: string;
  counter?: number;
  created?: string;
  /** Ansible's output for the event, without colours. */
  stdout: string;
  event_data: {
    task?: string;
    task_action?: string;
    role?: string;
    host?: string;
    res?: Record<string, unknown>;
    [field: string]: unknown;
  };
}

/**
 * Is called with each event of a run in order, and with the next only once it has settled. An error that it throws is
 * logged.
 */
export type EventHandler = (
  event: JobEvent,
  run: Pick<TaskArgs<KubeObject>, "resource" | "runId" | "log" | "signal">,
) => void | Promise<void>;

/** Parses one line of the output of `ansible-runner --json`. */
export function parseJobEvent(line: string): JobEvent | undefined {
  // Python writes NaN and Infinity as bare words, which JSON does not allow.
  const parsed = line.startsWith('{"')
    ? (parseJsonObject(line) ?? parseJsonObject(replaceOutsideStrings(line, /NaN|-?Infinity/, () => "null")))
    : undefined;
  const given = parsed ?? { event: "verbose", stdout: line };
  if (typeof given.event !== "string") return undefined;
  const stdout = stripVTControlCharacters(typeof given.stdout === "string" ? given.stdout : "").replaceAll("\r", "");
  return { ...given, event: given.event, stdout, event_data: isRecord(given.event_data) ? given.event_data : {} };
}

/** Whether the event's task calls this module, by its short or its full name. */
export function callsModule({ event_data }: JobEvent, collection: string, module: string): boolean {
  return [module, `${collection}.${module}`].includes(event_data.task_action ?? "");
}

/** Returns Ansible's message for a failed task. */
export function readFailureMessage({ event_data: { res } }: JobEvent): string {
  const message = res?.msg ?? res?.censored ?? "";
  return (typeof message === "string" ? message : stringifyJson(message)) || "unknown playbook failure";
}
