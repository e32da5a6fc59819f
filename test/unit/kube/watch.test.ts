import { concat, NEVER, type Observable, of, throwError, timer, ignoreElements, VirtualTimeScheduler } from "rxjs";
import { expect, test } from "vitest";
import { ApiError, NoAnswer } from "../../../src/kube/errors.ts";
import { after, realEnvironment } from "../../../src/kube/time.ts";
import { type ListerWatcher, type WatchEvent, listAndWatch } from "../../../src/kube/cache/list-watch.ts";

const object = (resourceVersion: string): any => ({ metadata: { name: "a", resourceVersion } });
const page = (resourceVersion: string, more?: string) =>
  of({ metadata: { resourceVersion, continue: more }, items: [] });
const failure = (status: number) => throwError(() => new ApiError(status, "", "refused"));

/** Runs a watch for an hour of virtual time. Each request gets the next of the answers, and silence after the last. */
function play(
  answers: (wait: (time: number) => Observable<never>) => Observable<any>[],
  random = () => 1,
  reached = "99",
) {
  const clock = new VirtualTimeScheduler(undefined, 3_600_000);
  const queue = answers((time) => timer(time, clock).pipe(ignoreElements()));
  const requests: [number, string][] = [];
  const events: WatchEvent["type"][] = [];
  const next = (request: string) => (requests.push([clock.now(), request]), queue.shift() ?? NEVER);
  const source: ListerWatcher = {
    page: (token = "") => next(`list ${token}`.trim()),
    version: () => of(reached),
    follow: (version) => next(`watch ${version}`),
  };
  let ended = false;
  const end = () => void (ended = true);
  listAndWatch(source, { ...realEnvironment(), clock, random }).subscribe({
    next: ({ type }) => events.push(type),
    error: end,
    complete: end,
  });
  clock.flush();
  return { requests, asked: requests.map(([, request]) => request), events, ended };
}

const WATCHING = of({ type: "watching" });

test("it lists page by page, then watches from the list's version", () => {
  const { asked, events } = play(() => [page("5", "token"), page("5")]);
  expect(asked).toEqual(["list", "list token", "watch 5"]);
  expect(events).toEqual(["listing", "listed", "listed", "synced"]);
});

test("it resumes from the last event or bookmark, whether the watch ended or broke", () => {
  const { asked, ended } = play(() => [
    page("5"),
    of({ type: "changed", object: object("6") }),
    concat(
      WATCHING,
      of({ type: "bookmark", object: object("9") }),
      throwError(() => new NoAnswer()),
    ),
  ]);
  expect([asked, ended]).toEqual([["list", "watch 5", "watch 6", "watch 9"], false]);
});

test.for([410, 504, 404])("it lists again after a %i", (status) => {
  const { asked, events } = play(() => [page("5"), failure(status), page("8")]);
  expect(asked).toEqual(["list", "watch 5", "list", "watch 8"]);
  expect(events.includes("failed")).toBe(status !== 410);
});

test("it lists again if the server has gone back before its version, as after a restore", () => {
  const { asked, events } = play(() => [page("5"), WATCHING, page("3")], undefined, "3");
  expect(asked).toEqual(["list", "watch 5", "list", "watch 3"]);
  expect(events).toContain("restored");
});

test("it lists again after an outage, since a restored server may have passed its version by now", () => {
  const { asked } = play(() => [page("5"), throwError(() => new NoAnswer()), page("8")]);
  expect(asked).toEqual(["list", "watch 5", "list", "watch 8"]);
});

test("it waits for as long as a refusal asks, and then resumes", () => {
  const busy = Object.assign(new ApiError(429, "", "busy"), { retryAfter: 30_000 });
  expect(play(() => [page("5"), throwError(() => busy)]).requests.at(-1)).toEqual([30_250, "watch 5"]);
});

test.for([
  [0, 9],
  [1, 11],
] as const)("with a chance of %i, it lists again after %i hours", ([chance, hours]) => {
  const clock = new VirtualTimeScheduler(undefined, 12 * 3_600_000);
  const lists: number[] = [];
  const source: ListerWatcher = {
    page: () => (lists.push(Math.floor(clock.now() / 3_600_000)), page("5")),
    version: () => of("5"),
    follow: () => concat(WATCHING, timer(60_000, clock).pipe(ignoreElements())) as Observable<WatchEvent>,
  };
  listAndWatch(source, { ...realEnvironment(), clock, random: () => chance }).subscribe();
  clock.flush();
  expect(lists).toEqual([0, hours]);
});

test("a list that breaks half-way starts over", () => {
  expect(play(() => [page("5", "token"), failure(500), page("7")]).asked).toEqual([
    "list",
    "list token",
    "list",
    "watch 7",
  ]);
});

const gaps = (requests: [number, string][]) => requests.slice(1).map(([time], index) => time - requests[index]![0]);

test("failures back off up to a limit, with jitter", () => {
  const failures = () => Array(9).fill(failure(500));
  expect(gaps(play(failures).requests)).toEqual([250, 500, 1000, 2000, 4000, 8000, 16_000, 30_000, 30_000]);
  expect(gaps(play(failures, () => 0).requests).slice(0, 3)).toEqual([125, 250, 500]);
});

test("watches that are accepted and end at once back off too, until one lasts", () => {
  const { requests } = play((wait) => [
    page("5"),
    WATCHING,
    WATCHING,
    WATCHING,
    concat(WATCHING, wait(60_000)),
    WATCHING,
  ]);
  expect(gaps(requests)).toEqual([0, 250, 500, 1000, 60_125, 250]);
});

test("a delay of months fires at its time, and once", () => {
  const clock = new VirtualTimeScheduler();
  const fired: number[] = [];
  after(clock, 90 * 86_400_000 + 1, () => fired.push(clock.now()));
  clock.flush();
  expect(fired).toEqual([90 * 86_400_000 + 1]);
});
