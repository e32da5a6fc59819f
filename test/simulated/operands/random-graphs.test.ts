import fc from "fast-check";
import { Deployment } from "kubactor";
import { defineComposite } from "kubactor/operands";
import { type Hold, simulate } from "kubactor/testing";
import { expect, test } from "vitest";
import { addShop, namesIn, rollOut, Shop, workload } from "../../fixtures/operands/shop.ts";

const MOST = 6;
const NAMES = Array.from({ length: MOST }, (_, index) => `p${index}`);
const HELD = "example.com/held";

/** An operand may require any with a lower number. They are listed in any order. */
const graphs = fc.integer({ min: 1, max: MOST }).chain((size) =>
  fc.record({
    requires: fc.tuple(...NAMES.slice(0, size).map((_, index) => fc.subarray(NAMES.slice(0, index)))),
    listed: fc.shuffledSubarray(NAMES.slice(0, size), { minLength: size }),
    execution: fc.constantFrom("parallel", "parallel", "serial" as const),
  }),
);
const VERBS = ["progress", "progress", "progress", "crash", "restart", "hold", "break", "upgrade", "toggle"] as const;
const moves = fc.array(fc.tuple(fc.constantFrom(...VERBS), fc.nat(MOST - 1)), { minLength: 4, maxLength: 14 });

const isReady = (deployment: Deployment | undefined, version: string) =>
  deployment?.spec?.template.spec?.containers[0]?.image === `app:${version}` &&
  !deployment.metadata.deletionTimestamp &&
  deployment.status?.observedGeneration === deployment.metadata.generation &&
  deployment.status?.availableReplicas === 1;

test("no operand starts before its requirements are ready, or goes before what requires it", async () => {
  const seen = { starts: 0, deletions: 0, restarts: 0 };
  const property = fc.asyncProperty(graphs, moves, moves, async ({ requires, listed, execution }, living, leaving) => {
    const requirementsOf = (name: string) => requires[NAMES.indexOf(name)]!;
    const faults: string[] = [];
    let server: (name: string) => Deployment | undefined = () => undefined;
    const operands = listed.map((name) =>
      workload(name, {
        requires: requirementsOf(name),
        wanted: ({ spec }: any) => !spec.off.includes(name),
        objects(shop: any) {
          const unready = requirementsOf(name).filter((other) => !isReady(server(other), shop.spec.version));
          if (unready.length > 0) faults.push(`${name} starts before ${unready.join()}`);
          seen.starts += requirementsOf(name).length;
          // With a finalizer, as slow to go as it is to come.
          const object = workload(name).objects(shop);
          return { ...object, metadata: { name, finalizers: [HELD] } };
        },
        delete() {
          const users = listed.filter((other) => requirementsOf(other).includes(name));
          if (server(name) && users.some(server)) {
            faults.push(`${name} is deleted before ${users.filter(server).join()}`);
          }
          seen.deletions += users.length;
        },
      }),
    );

    await (await simulate(defineComposite({ resource: Shop, operands, execution }))).play(async (cluster) => {
      cluster.invariant("the order is kept", ({ get }) => {
        server = (name) => get(Deployment, name);
        expect(faults).toEqual([]);
      });
      let holds: Hold[] = [];
      const progress = async (name: string) => {
        const found = server(name);
        if (found?.metadata.deletionTimestamp) await cluster.edit(Deployment, name, { metadata: { finalizers: null } });
        else if (found) await rollOut(cluster, name);
      };
      const play = async (list: typeof living, task: string) => {
        for (const [verb, index] of list) {
          const name = listed[index % listed.length]!;
          const spec = (await cluster.get(Shop, "shop"))?.spec;
          if (verb === "progress") for (const other of listed.slice(0, index + 1)) await progress(other);
          if (verb === "crash" || verb === "restart") {
            seen.restarts++;
            await cluster[verb](() => progress(name));
          }
          // A held task keeps the status write deferred, so that a crash loses what was not stored.
          if (verb === "hold") holds.push(cluster.hold(Shop, `${task}-${name}`));
          if (verb === "break" && server(name)) await cluster.crash(() => rollOut(cluster, name, Deployment, 0));
          if (verb === "upgrade" && spec) await cluster.edit(Shop, "shop", { spec: { version: `${spec.version}1` } });
          if (verb === "toggle" && spec) {
            await cluster.edit(Shop, "shop", { spec: { off: spec.off.includes(name) ? [] : [name] } });
          }
        }
        for (const hold of holds) await hold.release();
        holds = [];
      };
      const finish = async (isOver: () => Promise<boolean>) => {
        for (let round = 0; !(await isOver()); round++) {
          expect(round).toBeLessThan(3 * MOST);
          for (const name of listed) await progress(name);
          await cluster.advance(1000);
        }
      };

      await addShop(cluster);
      await play(living, "ensure");
      await finish(async () => (await cluster.get(Shop, "shop"))?.status?.phase === "Ready");
      const { off, version } = (await cluster.get(Shop, "shop"))!.spec;
      const isWanted = (name: string): boolean => !off.includes(name) && requirementsOf(name).every(isWanted);
      expect(await namesIn(cluster, Deployment)).toEqual(listed.filter(isWanted).sort());
      expect(listed.filter((name) => isWanted(name) && !isReady(server(name), version))).toEqual([]);

      await cluster.delete(Shop, "shop");
      await play(leaving, "delete");
      await finish(async () => !(await cluster.get(Shop, "shop")));
      expect(await namesIn(cluster, Deployment)).toEqual([]);
      expect(faults).toEqual([]);
    });
  });
  const { OPERANDS_SEED = 9, OPERANDS_RUNS = 30 } = process.env;
  await fc.assert(property, { seed: Number(OPERANDS_SEED), numRuns: Number(OPERANDS_RUNS) });
  expect(Math.min(...Object.values(seen))).toBeGreaterThan(30);
});
