import { Redactor } from "kubactor";
import { pino } from "pino";
import { describe, expect, test } from "vitest";
import { type LogStyle, logEvent } from "../../../machines/ansible/run/event-log.ts";
import { parseJobEvent } from "../../../machines/ansible/run/job-event.ts";
import { ResultCollector } from "../../../machines/ansible/run/result.ts";
import { redactLines } from "../../../src/runtime/observability/redacting-logger.ts";

const line = (event: string, data: object = {}, stdout = "") =>
  JSON.stringify({
    event,
    created: "2030-01-01T10:00:00.120000+00:00",
    stdout,
    event_data: { host: "localhost", ...data },
  });
const failed = (msg: unknown, more = {}) => line("runner_on_failed", { task: "T", res: { msg }, ...more });
const stats = (data: object = {}) => line("playbook_on_stats", { ok: { localhost: 2 }, ...data });

function collect(...lines: string[]) {
  const collector = new ResultCollector();
  for (const one of lines) collector.addEvent(parseJobEvent(one)!);
  return collector;
}

describe("a run", () => {
  test("succeeds if its failures were rescued or ignored", () => {
    expect(collect(failed("rescued"), failed("ignored", { ignore_errors: true }), stats()).buildResult(0)).toEqual({
      counts: { ok: 2, changed: 0, skipped: 0, failures: 0, completion: "2030-01-01T10:00:00.12" },
    });
  });

  test("fails with the messages that count, of every host", () => {
    const collector = collect(
      failed("rescued"),
      failed(["a", "list"]),
      failed(undefined, { host: "db" }),
      stats({ failures: { localhost: 1, db: 1 } }),
    );
    expect(collector.buildResult(2).failure).toBe('["a","list"]\nunknown playbook failure');
  });

  test.for([4, 0])("fails if a host is unreachable, with exit code %i", (exit) => {
    const collector = collect(
      line("runner_on_unreachable", { host: "db", res: { msg: "No route" } }),
      stats({ dark: { db: 1 } }),
    );
    expect(collector.buildResult(exit).failure).toBe("No route");
  });

  test("fails by its exit code alone, and without stats whatever that is", () => {
    expect(collect(stats()).buildResult(250).failure).toBe("ansible-runner ended with exit code 250.");
    expect(collect("noise", "\u001b[31mERROR! Bad\u001b[0m\r", "", "at line 3").buildResult(0)).toEqual({
      failure: "ansible-runner ended with exit code 0 before the playbook had finished.\nERROR! Bad\nat line 3",
    });
    expect(collect().buildResult("SIGKILL").failure).toContain("ended with SIGKILL");
  });

  test("ends at requeue_after, and fails if its time is no duration", () => {
    const requeue = (period: string) =>
      line("runner_on_ok", { task_action: "operator_sdk.util.requeue_after", res: { period } });
    expect(collect(line("runner_on_ok", { res: { changed: true } }), requeue("2m")).earlyResult).toMatchObject({
      requeueAfter: 120_000,
      counts: { ok: 2, changed: 1 },
    });
    expect(collect(requeue("2")).earlyResult?.failure).toContain('requeue_after: "2" is not a duration');
  });

  test("is parsed even if a result holds a number that JSON lacks", () => {
    expect(parseJobEvent('{"event": "a", "event_data": {"res": {"x": NaN, "y": "\\" NaN"}}}')?.event_data.res).toEqual({
      x: null,
      y: '" NaN',
    });
  });
});

describe("the log", () => {
  const run = [
    line("playbook_on_play_start", {}, "PLAY"),
    line("playbook_on_task_start", { task: "Set", task_action: "set_fact" }),
    line("playbook_on_task_start", { task: "Make", task_action: "k8s" }, "TASK"),
    line("runner_item_on_ok", { task: "Make", res: { item: "whole manifest" } }),
    line(
      "runner_on_ok",
      { task: "Say", task_action: "ansible.builtin.debug", res: { msg: 'a"b\nc-d' } },
      'ok: "a\\"b\\nc-d"',
    ),
    failed("got YSJiCmMtZAo="),
  ];

  test.for<[LogStyle, string[]]>([
    ["nothing", []],
    ["tasks", ["Task: Make", "Item done: Make", "Debug: Say", "Failed: T: got [hidden]"]],
    ["output", ["PLAY", "TASK", 'ok: "[hidden]"']],
    [
      "everything",
      ["PLAY", "playbook_on_task_start", "TASK", "runner_item_on_ok", 'ok: "[hidden]"', "runner_on_failed"],
    ],
  ])("at %s has its events in order, and no value of a Secret", ([style, expected]) => {
    const lines: string[] = [];
    const secrets = new Redactor();
    secrets.addSecret({ items: [{ stringData: { key: 'a"b\nc-d\n' } }] });
    const log = redactLines(pino({}, { write: (text) => lines.push(text) }), secrets);
    for (const one of run) logEvent(parseJobEvent(one)!, style, log);
    expect(lines.map((text) => JSON.parse(text).msg)).toEqual(expected);
    expect(lines.join()).not.toMatch(/c-d|YSJi/);
  });

  test.for(["tasks", "everything"] as const)("at %s has every digit of an integer beyond 2^53", (style) => {
    const lines: string[] = [];
    const log = pino({}, { write: (text) => lines.push(text) });
    const event = '{"event": "runner_on_ok", "event_data": {"task_action": "debug", "res": {"id": 9007199254740993}}}';
    logEvent(parseJobEvent(event)!, style, log);
    expect(lines.join()).toContain("9007199254740993");
  });
});

test("a Secret of several lines is also hidden line by line, but for lines as short as ordinary words", () => {
  const secrets = new Redactor();
  const value = 'env:\r\n  TOKEN="0123456789"\r\n  PASSWORD=correct-horse\r\n';
  secrets.addSecret({ stringData: { value } });
  const printed = JSON.stringify({ stdout: value.trim(), stdout_lines: value.trim().split("\r\n") });
  expect(JSON.parse(secrets.redact(printed))).toEqual({
    stdout: "[hidden]",
    stdout_lines: ["env:", "  [hidden]", "  [hidden]"],
  });
});
