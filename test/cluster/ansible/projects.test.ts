import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync } from "node:fs";
import { connect } from "node:http2";
import { get } from "node:https";
import { homedir } from "node:os";
import { promisify } from "node:util";
import { ClusterRole, ClusterRoleBinding } from "kubactor";
import { expect, onTestFinished, test } from "vitest";
import { parseAllDocuments, stringify } from "yaml";
import { installCrd } from "../../../src/kube/client/install.ts";
import { kindIn } from "../../fixtures/ansible/kinds.ts";
import { folderWith } from "../../fixtures/operands/folder.ts";
import { ROOT, runCli, startCli } from "../../support/cli.ts";
import { createUser } from "../../support/user.ts";
import { createWorld, unique } from "../../support/world.ts";
import { createProject } from "./project.ts";

// Projects, flags and Pods as people who come from operator-sdk have them.

const MAIN = `${ROOT}dist/src/cli/main.js`;
const watching = (group: string, more = "role: box") => `- { group: ${group}, version: v1, kind: Box, ${more} }\n`;
const ROLE = { "roles/box/tasks/main.yml": "[]" };
const objectsIn = (text: string) => parseAllDocuments(text).map((document) => document.toJS());

/** Runs a command of kubactor in a project's folder. */
const runIn = (cwd: string, ...args: string[]) =>
  promisify(execFile)(process.execPath, [MAIN, ...args], { cwd }).then(
    (output) => ({ ...output, code: 0 }),
    (error) => error as { stdout: string; stderr: string; code: number },
  );

test("manifests takes plurals and scopes from the project's CRDs, and knows those of Kubernetes' own kinds", async () => {
  const { crd } = kindIn("example.com", "Box", { scope: "Cluster" });
  const project = folderWith({
    ...ROLE,
    "watches.yaml": `${watching("example.com")}- { version: v1, kind: Endpoints, role: box }`,
    "config/crd/bases/box.yaml": `\uFEFF---\n${stringify(crd)}`.replaceAll("\n", "\r\n"),
  });
  const { stdout, stderr } = await runIn(
    project,
    "manifests",
    "ansible",
    "--image",
    "x",
    "-n",
    "ops",
    "--watch-namespace",
    "shop",
  );
  const granted = (kind: string, namespace?: string) =>
    objectsIn(stdout)
      .find((role) => role.kind === kind && role.metadata.namespace === namespace)
      .rules.flatMap(({ resources }: any) => resources);
  expect([stderr, granted("ClusterRole"), granted("Role", "default")]).toEqual([
    "",
    ["boxs", "boxs/status"],
    ["events"],
  ]);
  expect(granted("Role", "shop")).toContain("endpoints");
});

test("verify takes the image's paths, and fails on an unknown field and with no watches file", async () => {
  const verify = (files: Record<string, string>) => runIn(folderWith({ ...ROLE, ...files }), "verify", "ansible");
  const [image, unknown, none] = await Promise.all([
    verify({ "watches.yaml": watching("example.com", "role: /opt/ansible/roles/box") }),
    verify({ "watches.yaml": watching("example.com", "role: box, maxWorkers: 1") }),
    verify({}),
  ]);
  expect(image).toMatchObject({ code: 0, stdout: "box.example.com: no findings\n" });
  expect(unknown).toMatchObject({ code: 1, stderr: expect.stringContaining("maxWorkers is not a known field") });
  expect(none).toMatchObject({ code: 1, stderr: expect.stringContaining("watches.yaml: there is no such file") });
});

test("dev reports each bad sample and goes on, takes an empty spec, and only warns of an unknown field", async () => {
  const sample = (name: string, rest = "") =>
    `apiVersion: example.com/v1\nkind: Box\nmetadata:\n  name: ${name}\n${rest}`;
  const project = folderWith({
    ...ROLE,
    "watches.yaml": watching("example.com", "role: box, maxWorkers: 1"),
    "config/crd/bases/box.yaml": stringify(kindIn("example.com", "Box").crd),
    "config/crd/bases/old.yaml": stringify({ ...kindIn("example.com", "Old").crd, spec: { group: "example.com" } }),
    "config/samples/a.yaml": "spec: {{ unfilled }}\n",
    "config/samples/b.yaml": [
      sample("far", "  namespace: missing\n"),
      sample("wrong", "spec: 1\n"),
      sample("good"),
    ].join("---\n"),
    "config/samples/c.yaml": sample("empty", "spec:\n  # Add fields here\n"),
  });
  const { KUBEBUILDER_ASSETS, XDG_CACHE_HOME = `${homedir()}/.cache` } = process.env;
  const env = { HOME: project, KUBEBUILDER_ASSETS, XDG_CACHE_HOME, LC_ALL: "C.UTF-8", ANSIBLE_GATHERING: "explicit" };
  const dev = startCli(["dev", "ansible", "--watches-file", `${project}/watches.yaml`], env);
  await dev.untilSays("Ctrl-C");
  for (const text of [
    "Cannot install the CRD olds",
    "a.yaml:1:",
    "Cannot apply Box far",
    "Cannot apply Box wrong",
    "Applied box/good, box/empty.",
  ]) {
    expect(dev.output.stdout).toContain(text);
  }
  expect(dev.output.stderr).toMatch(/"warn".*maxWorkers is not a known field/);
  await expect.poll(() => dev.output.stderr, { timeout: 60_000 }).toMatch(/default\/empty.*The run succeeded/);
  expect((await dev.kill("SIGINT")).code).toBe(0);
});

test("with a scaffold's flags it leads, and serves metrics over HTTPS to those who may get them", async () => {
  const { world, start } = await createProject();
  const operator = start([
    "--metrics-require-rbac",
    "--metrics-secure",
    "--metrics-bind-address=:0",
    "--enable-http2",
    "--enable-leader-election",
    `--leader-election-namespace=${world.namespace}`,
    "--playbook-metrics-port=0",
    "--zap-log-level=info",
    "--zap-time-encoding=millis",
  ]);
  await operator.untilSays("Leading");
  const { address, port, time } = operator.logs().find(({ msg }) => msg === "Serving /metrics.");
  expect([address, time]).toEqual(["127.0.0.1", expect.any(Number)]);
  const url = `https://127.0.0.1:${port}`;
  const statusFor = async (token?: string) => {
    const headers = token ? { authorization: `Bearer ${token}` } : {};
    const [response] = await once(
      get(`${url}/metrics`, { headers, rejectUnauthorized: false, agent: false }),
      "response",
    );
    return response.resume().statusCode;
  };
  const { token } = await createUser(world);
  expect([await statusFor(), await statusFor("unknown"), await statusFor(token)]).toEqual([401, 401, 403]);

  const name = unique("metrics");
  await world.create(ClusterRole, name, { rules: [{ nonResourceURLs: ["/metrics"], verbs: ["get"] }] });
  const subjects = [{ kind: "ServiceAccount", name: "user", namespace: world.namespace }];
  await world.create(ClusterRoleBinding, name, { roleRef: { kind: "ClusterRole", name }, subjects });
  await expect.poll(() => statusFor(token)).toBe(200);
  const session = connect(url, { rejectUnauthorized: false });
  const body = await session.request({ ":path": "/metrics", authorization: `Bearer ${token}` }).toArray();
  session.close();
  expect(body.join("")).toContain("ansible_operator_build_info");

  const readable = start(["--zap-devel"]);
  await readable.untilSays("Watching Site.");
  expect(readable.output.stderr).not.toContain('"msg"');

  const unsafe = await start(["--metrics-require-rbac", "--metrics-bind-address=:0"]).ended;
  expect(unsafe).toMatchObject({ code: 1, stderr: expect.stringContaining("Add --metrics-secure") });
});

const PLAYBOOK = `
- hosts: "{{ target }}"
  gather_facts: false
  tasks:
    - ansible.builtin.include_role: { name: acme.tools.greet }
    - ansible.builtin.shell: mkdir -p ~/.config/tool && echo $(id -u) > ~/.config/tool/user && cat ~/.config/tool/user
      async: 60
      poll: 1
      register: written
    - ansible.builtin.assert: { that: ["written.stdout == '4321'", "greeted"] }
    - ansible.builtin.assert:
        that: ["hostvars.far.ansible_remote_tmp == '$HOME/scratch'", "hostvars.far.ansible_async_dir == '~/.ansible_async'"]
      when: "'far' in groups.all"
- hosts: far
  connection: local
  gather_facts: false
  tasks:
    - ansible.builtin.shell: touch {{ started }}; sleep 600 # module-argument
      when: started is defined
      vars: { ansible_python_interpreter: "{{ ansible_playbook_python }}" }
`;

test.for([
  ["its own inventory", "localhost", undefined],
  [
    "ANSIBLE_INVENTORY",
    "near",
    "near ansible_connection=local ansible_python_interpreter={{ansible_playbook_python}}\nfar\n",
  ],
] as const)(
  "as a Pod from manifests runs it, with %s: on a read-only root, as another user",
  async ([, target, inventory]) => {
    const world = await createWorld();
    const group = `${unique("ansible")}.example.com`;
    const Box = kindIn(group, "Box");
    await installCrd(world.admin, Box.crd);
    // As in operator-sdk's image, the project is the user's home folder, and Ansible has run there before.
    const home = folderWith({
      "watches.yaml": watching(group, "playbook: box.yml"),
      "box.yml": PLAYBOOK,
      hosts: inventory ?? "",
      ".ansible.cfg": "[defaults]\nremote_tmp = ~/scratch\n",
      ".ansible/collections/ansible_collections/acme/tools/roles/greet/tasks/main.yml": "- set_fact: { greeted: true }",
      ".ansible/tmp/.keep": "",
    });
    const printed = await runCli([
      "manifests",
      "ansible",
      "--image",
      "x",
      "-n",
      "ops",
      "--watches-file",
      `${home}/watches.yaml`,
    ]);
    const [container] = objectsIn(printed.stdout).at(-1).spec.template.spec.containers;
    expect(container.securityContext.readOnlyRootFilesystem).toBe(true);

    // The one writable folder stands for the Pod's volume at /tmp.
    const volume = `${world.folder}/volume`;
    mkdirSync(volume);
    const podEnv = container.env
      .filter(({ value }: any) => value)
      .map(({ name, value }: any) => [name, value.replace(/^\/tmp/, volume)]);
    const imageEnv = {
      PATH: process.env.PATH,
      HOME: home,
      LC_ALL: "C.UTF-8",
      ANSIBLE_INVENTORY: inventory && `${home}/hosts`,
    };
    const sandbox = [
      "--ro-bind",
      "/",
      "/",
      "--bind",
      volume,
      volume,
      "--dev",
      "/dev",
      "--unshare-user",
      "--uid",
      "4321",
      "--gid",
      "4321",
      "--die-with-parent",
    ];
    const pod = spawn("bwrap", [...sandbox, process.execPath, MAIN, "run", "ansible", "-n", world.namespace], {
      cwd: home,
      env: { ...imageEnv, TMPDIR: volume, KUBECONFIG: world.cluster.kubeconfig, ...Object.fromEntries(podEnv) },
    });
    let log = "";
    pod.stderr.on("data", (chunk) => (log += chunk));
    onTestFinished(({ task }) => {
      if (task.result?.state === "fail") console.log(log);
      pod.kill("SIGKILL");
    });

    await world.create(Box, "box", { spec: { target } });
    await expect.poll(() => log, { timeout: 80_000 }).toMatch(/The run (succeeded|failed)/);
    expect(log).toContain("The run succeeded");
    if (!inventory) return;

    const filesWithArguments = () =>
      readdirSync(volume, { recursive: true, withFileTypes: true }).filter(
        (entry) => entry.isFile() && entry.name.startsWith("AnsiballZ"),
      );
    await world.patch(Box, "box", { spec: { target: "nobody", started: `${volume}/started` } });
    await expect.poll(() => readdirSync(volume), { timeout: 60_000 }).toContain("started");
    expect(
      filesWithArguments()
        .map(({ parentPath, name }) => readFileSync(`${parentPath}/${name}`, "utf8"))
        .join(),
    ).toContain("sleep 600");
    await world.delete(Box, "box");
    await expect.poll(() => readdirSync(`${volume}/kubactor-ansible-4321`)).toEqual([]);
    expect(filesWithArguments()).toEqual([]);
  },
);
