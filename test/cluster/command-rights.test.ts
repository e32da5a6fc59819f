import {
  ClusterRole,
  ClusterRoleBinding,
  type Controller,
  defineController,
  externalResource,
  Role,
  RoleBinding,
} from "kubactor";
import { expect, onTestFinished, test } from "vitest";
import { createMachine } from "xstate";
import { z } from "zod";
import { TFApplyClaim } from "../../machines/terraform/resource.ts";
import { commands as claimCommands } from "../../machines/terraform/status.ts";
import { buildCrds, buildPolicies } from "../../src/cli/commands/crds.ts";
import { buildRbac } from "../../src/cli/deploy/rbac.ts";
import { applyManifests } from "../../src/cli/dev/apply-manifests.ts";
import { getCompiled } from "../../src/core/controller.ts";
import { Client } from "../../src/kube/client/client.ts";
import { installCrd } from "../../src/kube/client/install.ts";
import { realEnvironment } from "../../src/kube/time.ts";
import { connect } from "../../src/kube/transport/connect.ts";
import { MAX_MESSAGES } from "../../src/resource/mailbox.ts";
import { deriveRights } from "../../src/runtime/rights.ts";
import { runOn } from "../../src/testing/real.ts";
import { runCli } from "../support/cli.ts";
import { createUser } from "../support/user.ts";
import { defineWidget } from "../support/widget.ts";
import { createWorld, unique, type World } from "../support/world.ts";

const ALLOWED = "allowed";
const CHART = { initial: "Idle", on: { Go: ".Busy", Stop: ".Idle" }, states: { Idle: {}, Busy: {} } };
const FROM = { controller: "c", kind: "K", name: "n", uid: "u", runId: "r" };
const MAPPING = { read: ({ status }: any) => status?.action && { type: status.action }, clear: () => ({}) };

const lacks = (verb: string, subresource: string, purpose = "") =>
  expect.stringMatching(`lacks the verb ${verb} on widgets/${subresource}, which is needed to ${purpose}`);
const message = (id: string, type: string, by?: string, rest: object = {}) => ({ id, type, from: FROM, by, ...rest });

/** Installs a kind with its policy, and makes the object `a`. No controller runs unless the test starts one. */
async function createPolicyWorld({ options = {}, definition = {} } = {}) {
  const world = await createWorld();
  const { Widget, controllerOf } = defineWidget(definition);
  const controller = controllerOf(CHART, options);
  const group = Widget.definition!.group;
  await world.install(controller);
  await applyManifests(world.admin, buildPolicies([], [controller]), "the test");
  await world.create(Widget, "a", { spec: {} });
  const connection = await connect({ kubeconfig: world.cluster.kubeconfig });
  onTestFinished(() => connection.close());

  /** An impersonated user who may patch status, and has these verbs on commands. Its writes are dry runs. */
  async function addUser(verbs: string[], { statusVerbs = ["patch"], resourceNames = [] as string[] } = {}) {
    const name = unique("user");
    const [role, binding] = Widget.location!.namespaced ? [Role, RoleBinding] : [ClusterRole, ClusterRoleBinding];
    const rules = [
      { apiGroups: [group], resources: ["widgets/status"], verbs: statusVerbs },
      ...(verbs.length > 0 ? [{ apiGroups: [group], resources: ["widgets/commands"], verbs, resourceNames }] : []),
    ];
    await world.create(role, name, { rules });
    const roleRef = { apiGroup: "rbac.authorization.k8s.io", kind: role.kind, name };
    await world.create(binding, name, { roleRef, subjects: [{ kind: "User", name }] });
    const send: typeof connection.send = (request) =>
      connection.send({ ...request, headers: { ...request.headers, "impersonate-user": name } });
    const client = new Client(Object.create(connection, { send: { value: send } }), realEnvironment());
    const write = (patch: "merge" | "json" | "apply", body: object, apiVersion = Widget.apiVersion) => {
      const query = { dryRun: "All", fieldManager: name, force: patch === "apply" ? "true" : undefined };
      const request = { method: "PATCH", patch, subresource: "status", query, body } as const;
      return client.request({ ...Widget, apiVersion }, { name: "a", namespace: world.namespace }, request).then(
        () => ALLOWED,
        (error: Error) => error.message,
      );
    };
    /** Sets status fields by each type of patch, and returns the answer, which must be the same for all. */
    const set = async (status: object) => {
      const { apiVersion, kind } = Widget;
      const answers = await Promise.all([
        write("merge", { status }),
        write(
          "json",
          Object.entries(status).map(([key, value]) => ({ op: "add", path: `/status/${key}`, value })),
        ),
        write("apply", { apiVersion, kind, metadata: { name: "a" }, status }),
      ]);
      expect(answers).toEqual(answers.map(() => answers[0]));
      return answers[0];
    };
    const remove = (path: string) => write("json", [{ op: "remove", path }]);
    await expect.poll(() => write("json", [])).toBe(ALLOWED);
    return { name, write, set, remove };
  }

  // A policy takes a moment to come into force.
  const nobody = await addUser([]);
  await expect.poll(() => nobody.write("merge", { status: { phase: "X" } })).toEqual(lacks("update", "status"));
  const store = (status: object) => world.patchStatus(Widget, "a", status);
  return { ...world, Widget, controller, addUser, nobody, store };
}

/** Starts a controller with only the rights that `manifests` gives it. */
async function startWithOwnRights(world: World, controller: Controller) {
  const { token } = await createUser(world);
  const account = { name: "user", namespace: world.namespace };
  const rbac = buildRbac(account, deriveRights(getCompiled(controller)), [world.namespace]);
  await applyManifests(world.admin, rbac, "the test");
  await world.start(controller, { token });
  return `system:serviceaccount:${world.namespace}:user`;
}

test.for(["Namespaced", "Cluster"])("a command or a message to a %s kind needs its own verb", async (scope) => {
  const world = await createPolicyWorld({ definition: { scope } });
  const user = await world.addUser(["Go"]);
  const elsewhere = await world.addUser(["Go"], { resourceNames: ["b"] });
  const here = await world.addUser(["*"], { resourceNames: ["a"] });

  for (const carry of [
    (type: string, by?: string) => ({ command: { id: "1", type, by } }),
    (type: string, by?: string) => ({ mailbox: [message("1", type, by)] }),
  ]) {
    expect(await user.set(carry("Go"))).toBe(ALLOWED);
    expect(await user.set(carry("Go", user.name))).toBe(ALLOWED);
    expect(await here.set(carry("Stop"))).toBe(ALLOWED);
    expect(await user.set(carry("Stop"))).toEqual(lacks("Stop", "commands"));
    expect(await world.nobody.set(carry("Go"))).toEqual(lacks("Go", "commands"));
    expect(await elsewhere.set(carry("Go"))).toEqual(lacks("Go", "commands"));
    expect(await user.set(carry("Go", here.name))).toContain(`Set it to ${user.name}, or leave it out.`);
    expect(await here.set(carry("Fly"))).toContain("There is no such command. The commands are: Go, Stop, Set.");
  }
  const mixed = { mailbox: [message("1", "Go"), message("2", "Stop")] };
  expect(await user.set(mixed)).toEqual(lacks("Stop", "commands"));
});

test("the rest of status needs update, and a caller with update is not checked further", async () => {
  const Go = z.object({ seen: z.string().meta({ pin: "status.result", review: "status.theirs" }) });
  const world = await createPolicyWorld({ definition: { commands: { Go, Stop: z.undefined() } } });
  const sender = await world.addUser(["*"]);
  const admin = await world.addUser([], { statusVerbs: ["patch", "update"] });
  await world.store({ machine: { state: "Idle" }, result: "a" });

  const conditions = [{ type: "Ready", status: "True" }];
  const changes = { machine: { state: "Busy" }, result: "b", theirs: "text", count: 1, phase: "Busy", conditions };
  for (const [field, value] of Object.entries(changes)) {
    const beside = { [field]: value, command: { id: "1", type: "Go" } };
    expect(await sender.set(beside)).toEqual(lacks("update", "status", `change status.${field}.`));
    expect(await admin.set(beside)).toBe(ALLOWED);
  }
  // The first of these is what `reset` does.
  for (const path of ["/status/machine", "/status/machine/state", "/status/result", "/status"]) {
    expect(await sender.remove(path)).toEqual(lacks("update", "status"));
    expect(await admin.remove(path)).toBe(ALLOWED);
  }
  const backup = {
    ...changes,
    command: { id: "1", type: "Stop", by: "someone" },
    mailbox: [message("1", "Go", "someone", { outcome: "accepted" })],
  };
  expect(await admin.set(backup)).toBe(ALLOWED);
});

test("a waiting command is replaced or removed only by its sender, or with its verb if it names none", async () => {
  const world = await createPolicyWorld();
  const [sender, peer, stopper] = await Promise.all([["Go"], ["Go"], ["Stop"]].map((verbs) => world.addUser(verbs)));
  await world.store({ command: { id: "1", type: "Go", by: sender!.name } });
  const another = lacks("update", "status", "replace or remove another's command");
  expect(await peer!.remove("/status/command")).toEqual(another);
  expect(await peer!.remove("/status/command/by")).toEqual(another);
  expect(await peer!.set({ command: { id: "2", type: "Go", by: peer!.name } })).toEqual(another);
  expect(await stopper!.set({ mailbox: [message("1", "Stop")] })).toBe(ALLOWED);
  expect(await sender!.remove("/status/command")).toBe(ALLOWED);
  expect(await sender!.set({ command: { id: "2", type: "Go" } })).toBe(ALLOWED);
  expect(await sender!.write("merge", { status: { command: { type: "Stop" } } })).toEqual(lacks("Stop", "commands"));

  await world.store({ command: { by: null } });
  expect(await peer!.remove("/status/command")).toBe(ALLOWED);
  expect(await stopper!.set({ command: { id: "2", type: "Stop" } })).toEqual(lacks("Go", "commands"));
});

test("a sender appends and removes its own messages, and changes no other message and no outcome", async () => {
  const world = await createPolicyWorld();
  const user = await world.addUser(["Go"]);
  const mailbox = [
    message("0", "Go", user.name),
    message("1", "Go", user.name, { outcome: "refused" }),
    message("2", "Stop", "other", { data: { text: "a" } }),
    message("3", "Go"),
  ];
  await world.store({ mailbox });
  const edit = (index: number, fields: object) =>
    user.set({ mailbox: mailbox.with(index, { ...mailbox[index]!, ...fields }) });
  const append = (...added: object[]) => user.set({ mailbox: [...mailbox, ...added] });
  const next = message("4", "Go", user.name);

  expect(await append(next)).toBe(ALLOWED);
  expect(await user.set({ mailbox: [...mailbox.slice(2), next] })).toBe(ALLOWED);
  for (const path of ["/status/mailbox/2", "/status/mailbox/3", "/status/mailbox"]) {
    expect(await user.remove(path)).toEqual(lacks("update", "status", "remove a message"));
  }
  for (const answer of await Promise.all([
    edit(0, { outcome: "accepted" }),
    edit(0, { type: "Stop" }),
    edit(1, { outcome: "accepted" }),
    edit(1, { outcome: undefined }),
    edit(2, { data: { text: "b" } }),
    edit(2, { by: user.name }),
    append(message("2", "Go", user.name)),
    user.set({ mailbox: [next, ...mailbox] }),
    user.set({ mailbox: mailbox.toReversed() }),
  ])) {
    expect(answer).toEqual(lacks("update", "status", "change a message"));
  }
  expect(await append({ ...next, outcome: "accepted" })).toEqual(
    lacks("update", "status", "give a message an outcome"),
  );
  expect(await append(next, next)).toContain("Two messages have the same id");
});

test("a full mailbox, and 20 different commands in one write, stay within the policy's budget", async () => {
  const names = Array.from({ length: 40 }, (_, index) => `Do${index}`);
  const commands = Object.fromEntries(["Go", "Stop", ...names].map((name) => [name, z.unknown()]));
  const world = await createPolicyWorld({ definition: { commands } });
  const user = await world.addUser(names);
  const fill = (prefix: string, idLength: number) =>
    Array.from({ length: MAX_MESSAGES }, (_, index) =>
      message(String(index).padStart(idLength, prefix), names[index % 20]!, user.name, { data: "x".repeat(700) }),
    );
  const stored = fill("a", 128);
  await world.store({ mailbox: stored });
  expect(await user.set({ mailbox: [...stored.slice(1), fill("b", 128)[0]] })).toBe(ALLOWED);
  expect(await user.set({ mailbox: fill("b", 22) })).toBe(ALLOWED);
});

test("every served version of the kind is covered", async () => {
  const world = await createPolicyWorld();
  const crd: any = buildCrds([world.controller])[0];
  crd.spec.versions.push({ ...crd.spec.versions[0], name: "v1alpha1", storage: false });
  await installCrd(world.admin, crd);
  const user = await world.addUser(["Go"]);
  const send = (type: string) =>
    user.write("merge", { status: { command: { id: "1", type } } }, `${crd.spec.group}/v1alpha1`);
  await expect.poll(() => send("Go")).toBe(ALLOWED);
  expect(await send("Stop")).toEqual(lacks("Stop", "commands"));
});

test("Terraform's status.action needs the verb of the command that it names, and its plan needs update", async () => {
  const { status, commands } = TFApplyClaim.definition!;
  const definition = { status, commands: { ...commands, Go: z.undefined(), Stop: z.undefined() } };
  const world = await createPolicyWorld({ definition, options: { commands: claimCommands } });
  const [planner, rejecter] = [await world.addUser(["Plan"]), await world.addUser(["Reject"])];
  expect(await planner.set({ action: "Plan" })).toBe(ALLOWED);
  expect(await planner.set({ action: "Apply" })).toEqual(lacks("Apply", "commands"));
  expect(await planner.set({ action: "Destroy" })).toContain("There is no such command");
  expect(await rejecter.set({ action: "Reject", reason: "no" })).toBe(ALLOWED);
  expect(await planner.set({ action: "Plan", reason: "no" })).toEqual(lacks("Reject", "commands"));
  for (const change of [
    { plan: { hash: "a", commit: "b", resource: {} } },
    { plans: [{ log: "a" }] },
    { state: "{}" },
  ]) {
    expect(await planner.set(change)).toEqual(lacks("update", "status"));
  }

  await world.store({ action: "Reject" });
  expect(await planner.set({ action: "Plan" })).toEqual(lacks("Reject", "commands"));
  expect(await planner.remove("/status/action")).toEqual(lacks("Reject", "commands"));
  expect(await rejecter.set({ action: "" })).toBe(ALLOWED);
});

test("if a controller does not name the field that it reads commands from, its own fields need every verb", async () => {
  const Go = z.object({ seen: z.string().meta({ pin: "status.result", review: ["status.theirs"] }) });
  const definition = { commands: { Go, Stop: z.undefined() } };
  const world = await createPolicyWorld({ definition, options: { commands: MAPPING } });
  const [some, all] = [await world.addUser(["Go"]), await world.addUser(["Go", "Stop"])];
  expect(await all.set({ action: "Stop" })).toBe(ALLOWED);
  expect(await some.set({ action: "Stop" })).toEqual(lacks("Stop", "commands"));
  expect(await some.set({ command: { id: "1", type: "Go" } })).toBe(ALLOWED);
  for (const change of [{ result: "a" }, { theirs: "a" }, { machine: {} }, { phase: "Busy" }]) {
    expect(await all.set(change)).toEqual(lacks("update", "status"));
  }
});

test("the fields of a mapping are checked when the controller is defined", () => {
  const { controllerOf } = defineWidget();
  const define = (rest: object) => () => controllerOf(CHART, { commands: { ...MAPPING, ...rest } });
  expect(define({ typeField: "status.action" })).toThrow(
    'directly below status, such as "action", not "status.action"',
  );
  expect(define({ fields: { action: "Fly" } })).toThrow('gives "action" to Fly, which is not a command of Widget');
});

test.for([{ trim: (object: object) => object }, { checkpoint: "memory" }])(
  "a controller that only patches status works with the rights that it is given: %o",
  async (options) => {
    const world = await createPolicyWorld({ options });
    await startWithOwnRights(world, world.controller);
    expect((await world.untilPhase(world.Widget, "a", "Idle")).status.observedGeneration).toBe(1);
    expect(world.errors()).toEqual([]);
  },
);

test("kube.send works with the rights of `sends`, and cleans up beside messages that are not its own", async () => {
  const world = await createPolicyWorld();
  const { Widget: Sender } = defineWidget();
  const send = Sender.task(({ kube }) => kube.send(world.Widget as any, "a", "Go" as never));
  const states = { Sending: { invoke: { src: send, onDone: "Sent" } }, Sent: {} };
  const machine = createMachine({ initial: "Sending", states } as any);
  const sender = defineController({ resource: Sender, machine, sends: [world.Widget] });
  const others = [
    message("1", "Stop", "other", { outcome: "accepted", data: { none: null, list: [{ none: null }] } }),
    message("2", "Stop", "other", {
      outcome: "accepted",
      from: { ...FROM, controller: sender.name, namespace: world.namespace },
    }),
  ];
  const body = [{ op: "add", path: "/status/mailbox", value: others }];
  const place = { name: "a", namespace: world.namespace };
  await world.admin.request(world.Widget, place, { method: "PATCH", patch: "json", subresource: "status", body });
  await world.start(world.controller);
  const user = await startWithOwnRights(world, sender);

  await world.create(Sender, "s", { spec: {} });
  await world.untilPhase(Sender, "s", "Sent");
  const { status } = await world.until(world.Widget, "a", { status: { phase: "Busy", mailbox: others } });
  expect(status.machine.history.at(-1).by).toBe(`Widget ${world.namespace}/s (${user})`);
  expect(world.errors()).toEqual([]);
});

test("send works with a CRD that has no field for the sender, who then shows as unknown", async () => {
  const world = await createWorld();
  const { Widget, controllerOf } = defineWidget();
  const controller = controllerOf(CHART);
  const crd: any = structuredClone(buildCrds([controller])[0]);
  delete crd.spec.versions[0].schema.openAPIV3Schema.properties.status.properties.command.properties.by;
  await installCrd(world.admin, crd);
  await world.launch(controller);
  await world.create(Widget, "a", { spec: {} });
  await world.untilPhase(Widget, "a", "Idle");
  const cli = (command: string, ...args: string[]) =>
    runCli([command, `${crd.metadata.name}/a`, ...args], { KUBECONFIG: world.kubeconfigFor() });
  expect((await cli("send", "Go")).stdout).toContain("accepted Go");
  expect((await cli("describe")).stdout).toMatch(/Sent by: +unknown\n/);
});

test("a run on a control plane installs the policy", async () => {
  const world = await createWorld();
  const { Widget, controllerOf } = defineWidget();
  const cluster = await runOn(world.cluster.kubeconfig, controllerOf(CHART));
  onTestFinished(() => cluster.stop());
  const name = `commands.widgets.${Widget.definition!.group}`;
  const Binding = externalResource("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding");
  expect((await world.get(Binding, name)).spec).toEqual({ policyName: name, validationActions: ["Deny"] });
});
