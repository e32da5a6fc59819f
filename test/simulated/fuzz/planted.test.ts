import { expect, test } from "vitest";
import { fuzzShop, PLANTED_BUGS } from "../../fixtures/fuzz/planted-bugs.ts";

const SAYS: Record<keyof typeof PLANTED_BUGS, RegExp> = {
  "a forgotten prune": /ConfigMap default\/[\w.-]+ exists, and should not/,
  "no handler for a change of a child": /cluster\.\w+\(ConfigMap[^]*The children differ/,
  "no handler for the edit that corrects a spec": /never becomes ready.* It is in Refused/,
  "a task that is not safe to repeat": /cluster\.inject[^]*outside: servers is .*("[\w-]+"),\1/,
  "a leak on a deletion that interrupts an order": /cluster\.delete\(Shop[^]*outside: servers is \["/,
  "a write loop": /The controllers never settle/,
  "a guard that reads a field which may be absent": /A step of Shop \S+ throws.*reading 'issuer'/,
  "a deletion that hangs while suspended": /"Suspend"[^]*is never deleted\. It is in Suspended/,
  "an edit that is lost while a task runs": /inject\("slow-[^]*cluster\.edit\(Shop[^]*The children differ/,
  "a clean-up that takes another object's server": /cluster\.delete\(Shop[^]*outside: servers/,
};

/** These are mended into the very controller of "a task that is not safe to repeat". */
const SAME_WHEN_MENDED = [
  "a leak on a deletion that interrupts an order",
  "a clean-up that takes another object's server",
];

test.for(Object.entries(PLANTED_BUGS))("with its defaults, fuzz finds %s", async ([name, create]) => {
  // The default lives begin with these, so most bugs need not wait for the rest.
  const runs = create(false).cloud ? 30 : 15;
  const found = fuzzShop(create(false), { runs }).then(() => fuzzShop(create(false)));
  await expect(found).rejects.toThrow(SAYS[name]);
});

test.for(Object.entries(PLANTED_BUGS).filter(([name]) => !SAME_WHEN_MENDED.includes(name)))(
  "with its defaults, fuzz passes the mended version of %s",
  async ([, create]) => {
    const { runs, compared } = await fuzzShop(create(true));
    expect(compared).toBeGreaterThan(runs / 3);
  },
);
