import fc from "fast-check";
import { afterAll, beforeAll, expect, test } from "vitest";
import { openServer, ownersOf, type Reply, type Server, unique } from "./servers.ts";

// For a wider search: CONTRACT_SEED=7 CONTRACT_RUNS=1000
const seed = Number(process.env.CONTRACT_SEED ?? 1);
const numRuns = Number(process.env.CONTRACT_RUNS ?? 25);

const some = (model: Record<string, fc.Arbitrary<unknown>>) => fc.record(model, { requiredKeys: [] });
const word = fc.constantFrom("a", "b", "c");
const words = fc.dictionary(word, word, { maxKeys: 2 });

const metadata = some({
  labels: words,
  annotations: words,
  finalizers: fc.shuffledSubarray(["test.dev/a", "test.dev/b"]),
});
const CONTENT = {
  things: some({
    metadata,
    spec: some({
      text: word,
      size: fc.constantFrom(1, 2, 3, 4, 5, 6, 7, 10),
      tuning: some({ level: fc.nat(3), note: word }),
      args: fc.array(word, { maxLength: 2 }),
      tags: fc.uniqueArray(word),
      parts: fc.uniqueArray(fc.record({ name: word, size: fc.nat(1), note: word }, { requiredKeys: ["name"] }), {
        selector: ({ name }) => name,
      }),
      env: words,
      whole: words,
      free: some({ text: word, list: fc.array(word, { maxLength: 1 }), map: words }),
    }),
    status: some({ phase: word, seen: fc.nat(1) }),
  }),
  maps: some({ metadata, data: words }),
  secrets: some({ metadata, data: fc.dictionary(word, fc.constantFrom("YQ==", "Yg==")), stringData: words }),
};

const stepsOf = (kind: keyof typeof CONTENT) =>
  fc.array(
    fc.record({
      verb: fc.constantFrom("apply", "apply", "apply", "create", "put", "merge", "erase", "remove", "delete"),
      content: CONTENT[kind],
      fieldManager: fc.constantFrom("one", "two"),
      force: fc.boolean(),
      onStatus: kind === "things" ? fc.constantFrom(false, false, false, true) : fc.constant(false),
      version: fc.constantFrom("latest", "latest", "latest", "first"),
      dryRun: fc.constantFrom(false, false, false, false, false, true),
      path: fc.constantFrom("metadata/finalizers", "metadata/labels/a", "spec/parts/0", "spec/env", "spec", "data/a"),
    }),
    { minLength: 1, maxLength: 12, size: "max" },
  );

const group = `${unique("contract")}.test`;
const namespace = unique("contract");
let servers: Server[];

beforeAll(async () => {
  servers = await Promise.all(["memory", "real"].map((which) => openServer(which, group)));
  await Promise.all(servers.map((server) => server.fresh(namespace)));
});
afterAll(() => servers.forEach((server) => server.close()));

/** Plays the steps on one object, and returns each answer with what differs between servers numbered or left out. */
async function play(server: Server, kind: keyof typeof CONTENT, name: string, steps: any[]) {
  const objects = server.within(namespace)[kind];
  const versions: string[] = [];
  const uids: string[] = [];
  const numbered = (seen: string[], value?: string) => value && (seen.indexOf(value) + 1 || seen.push(value));

  const normalized = ({ code, body }: Reply) => {
    if (body.kind === "Status") {
      const causes = [
        ...new Set<string>(body.details?.causes?.map(({ field, message }: any) => `${field}: ${message}`)),
      ];
      // The real server lists several causes in no fixed order.
      return { code, reason: body.reason, message: causes.length > 1 ? causes.sort() : body.message };
    }
    const { uid, resourceVersion, creationTimestamp, deletionTimestamp } = body.metadata;
    const metadata = {
      ...body.metadata,
      uid: resourceVersion && numbered(uids, uid),
      resourceVersion: numbered(versions, resourceVersion),
      creationTimestamp: Boolean(creationTimestamp),
      deletionTimestamp: Boolean(deletionTimestamp),
      managedFields: ownersOf(body),
    };
    return { code, ...body, metadata };
  };

  const perform = ({ verb, content, fieldManager, force, onStatus, version, dryRun, path }: any) => {
    const target = onStatus ? `${name}/status` : name;
    const query = { fieldManager, ...(dryRun && { dryRun: "All" }) };
    const resourceVersion = versions.at(version === "first" ? 0 : -1);
    if (verb === "apply") return objects.apply(target, content, { ...query, force });
    if (verb === "create") return objects.create(name, content, query);
    const versioned = { ...content, metadata: { ...content.metadata, resourceVersion } };
    if (verb === "put") return objects.put(target, versioned, query);
    if (verb === "merge") return objects.merge(target, content, query);
    if (verb === "remove") return objects.patch(target, [{ op: "remove", path: `/${path}` }], query);
    if (verb === "delete") return objects.delete(name, dryRun ? { dryRun: ["All"] } : {});
    const [outer, inner] = path.split("/");
    return objects.merge(target, { [outer]: inner ? { [inner]: null } : null }, query);
  };

  const answers = [];
  for (const step of steps) answers.push(normalized(await perform(step)));
  return [...answers, normalized(await objects.get(name))];
}

test.concurrent.each(["things", "maps", "secrets"] as const)("random writes to %s get the same answers", (kind) =>
  fc.assert(
    fc.asyncProperty(stepsOf(kind), async (steps) => {
      const name = unique("object");
      const [memory, real] = await Promise.all(servers.map((server) => play(server, kind, name, steps)));
      real.forEach((answer, index) => {
        const before = real.slice(0, index).findLast(({ code }, earlier) => code < 300 && !steps[earlier].dryRun);
        expect(memory[index], `${JSON.stringify(steps[index])}\non ${JSON.stringify(before)}\n`).toEqual(answer);
      });
    }),
    // Shrinking against the real server is slow, and the message already has the one step that differs.
    { seed, numRuns, endOnFailure: true },
  ),
);
