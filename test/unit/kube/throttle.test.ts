import { expect, test } from "vitest";
import { Throttle } from "../../../src/kube/transport/throttle.ts";
import { realEnvironment } from "../../../src/kube/time.ts";
import { VirtualClock } from "../../../src/testing/harness/clock.ts";

const SECRET = "/api/v1/namespaces/a/secrets/one";
const WIDGET = "/apis/example.com/v1/namespaces/a/widgets/one/status";

/** How many of twenty requests for each path may go at once, after ten have had this answer for a Secret. */
async function passing(status: number | undefined) {
  const throttle = new Throttle({ ...realEnvironment(), clock: new VirtualClock(0).scheduler() });
  for (let count = 0; count < 10; count++) throttle.record(SECRET.replace("one", `s${count}`), status);
  const passed = [SECRET, WIDGET].map((path) => {
    const counter = { count: 0 };
    for (let request = 0; request < 20; request++) void throttle.wait(path, undefined).then(() => counter.count++);
    return counter;
  });
  await new Promise((resolve) => setImmediate(resolve));
  return passed.map(({ count }) => count);
}

test.for([
  [404, [20, 20]],
  [429, [1, 20]],
  [500, [1, 20]],
  [undefined, [1, 0]],
] as const)(
  "failures with the status %s slow the kind that fails, and with no answer all kinds",
  async ([status, counts]) => {
    expect(await passing(status)).toEqual(counts);
  },
);
