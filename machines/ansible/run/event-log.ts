import type { Logger } from "pino";
import { callsModule, readFailureMessage, type JobEvent } from "./job-event.ts";

/** `output` logs Ansible's own text in place of one line for each task. */
export type LogStyle = "nothing" | "tasks" | "output" | "everything";

interface EventLogLine {
  level?: "warn" | "error";
  message: string;
  fields?: object;
}

/** Logs a job event, if the style calls for it. */
export function logEvent(event: JobEvent, style: LogStyle, log: Logger): void {
  const line = buildLine(event, style);
  if (!line) return;
  const { task: ansibleTask, role } = event.event_data;
  log[line.level ?? "info"]({ jobEvent: event.event, ansibleTask, role, ...line.fields }, line.message);
}

function buildLine(event: JobEvent, style: LogStyle): EventLogLine | undefined {
  if (style === "nothing") return undefined;
  const summary = summarizeEvent(event);
  if (style === "tasks") return summary;
  const output = { level: summary?.level, message: event.stdout.trim() };
  if (style === "output") return output.message ? output : undefined;
  return { ...output, message: output.message || event.event, fields: { data: event.event_data } };
}

function summarizeEvent(event: JobEvent): EventLogLine | undefined {
  const { task = "", res = {}, ignore_errors: ignored, task_path: path } = event.event_data;
  const isDebug = callsModule(event, "ansible.builtin", "debug");
  const shown = Object.entries(res).filter(([key]) => !/^(_ansible|ansible_loop|changed$|failed$)/.test(key));
  const debug = { message: `Debug: ${task}`, fields: { result: Object.fromEntries(shown) } };
  switch (event.event) {
    case "playbook_on_task_start":
      return isDebug || callsModule(event, "ansible.builtin", "set_fact") ? undefined : { message: `Task: ${task}` };
    case "runner_on_ok":
      return isDebug && !res.results ? debug : undefined;
    case "runner_item_on_ok":
      // The item itself is left out: it is often a whole manifest.
      return isDebug ? debug : { message: `Item done: ${task}` };
    case "runner_on_failed":
    case "runner_item_on_failed":
    case "runner_on_unreachable":
      return {
        level: "warn",
        message: `Failed${ignored ? ", and ignored" : ""}: ${task}: ${readFailureMessage(event)}`,
        fields: { path },
      };
    default:
      return undefined;
  }
}
