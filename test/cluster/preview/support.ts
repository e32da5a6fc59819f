import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { listNewEffects } from "../../../src/core/step/step.ts";
import { defineShops } from "../../fixtures/previewed.ts";
import { runCli } from "../../support/cli.ts";
import { createWorld, unique, type World } from "../../support/world.ts";

export const MODULE = "test/fixtures/previewed.ts";
type ReleaseName = Parameters<typeof defineShops>[0]["release"];

/** Runs `preview -o json`, and checks from its requests that it has stored nothing. */
export async function runPreview(world: World, args: string[], token?: string) {
  const sent = world.proxy.requests.length;
  const { code, stdout, stderr } = await runCli(["preview", ...args, "-o", "json"], {
    KUBECONFIG: world.kubeconfigFor(token),
  });
  expect(stderr).toBe("");
  const others = world.proxy.requests.slice(sent).filter(({ method }) => method !== "GET");
  for (const { url } of others) {
    expect(url).toMatch(/\/subjectaccessreviews$|\/customresourcedefinitions[^?]*\?dryRun=All$/);
  }
  const { findings, exitCode, objectCount } = JSON.parse(stdout) as {
    findings: any[];
    exitCode: number;
    objectCount: number;
  };
  expect(exitCode).toBe(code);
  const namesOf = (finding: any): string[] => finding.objects.map((key: string) => key.split("/").at(-1));
  const inGroups = (groups: string[]) => findings.filter(({ group }) => groups.includes(group));
  return {
    code,
    stdout,
    findings,
    objectCount,
    names: (...groups: string[]): string[] => [...new Set(inGroups(groups).flatMap(namesOf))].sort(),
    messages: (group: string, name?: string): string[] =>
      inGroups([group]).flatMap((finding) => (!name || namesOf(finding).includes(name) ? finding.message : [])),
    /** The predicted transitions and tasks, in the form of `listMoves`. */
    moves: findings
      .flatMap((finding) =>
        namesOf(finding).flatMap((name): string[] => [
          ...(finding.transitions ?? []).map((transition: any) => formatTransition(name, transition)),
          ...(finding.tasks ?? []).map(({ task }: any) => `${name} runs ${task.split("/").at(-1)}`),
        ]),
      )
      .sort(),
  };
}

const formatTransition = (name: string, { machine = "", event, from = "", to }: any) =>
  `${name} ${machine}: ${from} → ${to} on ${event}`;

/** A world with a kind of its own, in which the fixture's releases can be run and previewed. */
export async function createShopWorld() {
  const world = await createWorld();
  const group = `${unique("preview")}.example.com`;
  const journal = join(world.folder, "journal");
  const flagsOf = (release: ReleaseName) => [MODULE, "--group", group, "--release", release, "--journal", journal];
  const readJournal = () =>
    (existsSync(journal) ? readFileSync(journal, "utf8").trim().split("\n") : []).map((line) => JSON.parse(line));
  let transitions: string[] = [];
  return {
    ...world,
    group,
    flagsOf,
    readJournal,
    Shop: defineShops({ group, release: "first", journal }).Shop,
    preview: (release: ReleaseName, args: string[] = [], token?: string) =>
      runPreview(world, [...flagsOf(release), "-n", world.namespace, ...args], token),
    installRelease: (release: ReleaseName) => world.install(defineShops({ group, release, journal }).controller),
    deploy(release: ReleaseName) {
      const progress = new Map<string, any>();
      return world.start(defineShops({ group, release, journal }).controller, {
        onStep({ object: { metadata }, step }) {
          for (const effect of listNewEffects(step, progress.get(metadata.uid))) {
            const machine = "path" in effect ? effect.path.join(">") : undefined;
            if ("entry" in effect) transitions.push(formatTransition(metadata.name, { ...effect.entry, machine }));
          }
          progress.set(metadata.uid, step.progress);
        },
      });
    },
    /** The transitions that the controller has taken and the tasks that it has begun, since `forgetMoves`. */
    listMoves: () =>
      [...transitions, ...readJournal().flatMap(({ name, task }) => (task ? `${name} runs ${task}` : []))].sort(),
    forgetMoves() {
      transitions = [];
      rmSync(journal, { force: true });
    },
  };
}
