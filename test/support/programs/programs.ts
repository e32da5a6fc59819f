import { execFile } from "node:child_process";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { findBinaries } from "../../../src/testing/control-plane/binaries.ts";
import { pathOf, which } from "../../../src/testing/control-plane/program.ts";
import { fetchProgram, fetchProviders } from "../terraform/tools.ts";
import { createFetchOptions, fetchEnvironment, fetchFiles } from "./conda.ts";
import { fetchHelm, HELM_VERSIONS } from "./helm.ts";
import type { Program } from "./provide.ts";

export const TOFU_PACKAGE = "opentofu=1.11";

const SLOW_IMAGE_TESTS = "test/images/";
const IMAGE_TESTS = ["test/cluster/production/image.test.ts", SLOW_IMAGE_TESTS];
const TERRAFORM_TESTS = [
  "test/cluster/terraform/",
  "test/cluster/dev.test.ts",
  "test/cluster/production/deploy.test.ts",
  "test/browser/commands.test.ts",
  "test/browser/walks.test.ts",
  SLOW_IMAGE_TESTS,
];
const CHART_TESTS = "test/unit/helm-chart.test.ts";
const ETCD_TESTS = "examples/etcd/test/processes.test.ts";
const REPOSITORY_TESTS = "test/cluster/terraform/repositories.test.ts";

/**
 * conda-forge has OpenSSH's client and server in one package. Root cannot use it: sshd then needs a user and a folder
 * that only a system package creates. Git comes with it, because a session's PATH has only the system's folders and
 * sshd's own.
 */
const fetchOpenSsh: Program["fetch"] =
  process.getuid?.() === 0 ? undefined : (env) => fetchEnvironment(["openssh", "git"], env);

/** Every program that the tests need beside Node.js. A test that starts to use one must be listed with it here. */
export const PROGRAMS: Program[] = [
  {
    name: "The Kubernetes control plane",
    neededBy: [
      "test/cluster/",
      "test/browser/",
      "test/unit/testing/control-plane.test.ts",
      ETCD_TESTS,
      SLOW_IMAGE_TESTS,
    ],
    async fetch(env) {
      const { kubectl } = await findBinaries(createFetchOptions(env));
      if (!kubectl) throw new Error("There is no kubectl beside etcd and kube-apiserver. Put it there, or on PATH.");
    },
  },
  {
    name: "etcd, with etcdctl,",
    neededBy: [ETCD_TESTS],
    isInstalled: isOnPath("etcd", "etcdctl"),
    fetch: (env) => fetchFiles(["etcd=3.4"], ["bin/etcd", "bin/etcdctl"], env),
  },
  {
    name: "OpenTofu",
    neededBy: TERRAFORM_TESTS,
    isInstalled: isOnPath("tofu"),
    // It stays off PATH, since some tests are about its absence. The others get it from global-setup.ts.
    async fetch() {
      await fetchProgram("tofu", TOFU_PACKAGE);
    },
  },
  {
    name: "OpenTofu 1.11.5",
    neededBy: ["test/cluster/terraform/upgrade.test.ts"],
    isInstalled: async (env) => (await readOutput("tofu", ["version"], env))?.includes("v1.11.5\n") === true,
    async fetch() {
      await fetchProgram("tofu", "opentofu=1.11.5");
    },
  },
  {
    name: "Terraform, with two providers,",
    neededBy: [REPOSITORY_TESTS],
    async fetch() {
      await Promise.all([fetchProgram("terraform", "terraform=1.15"), fetchProviders()]);
    },
  },
  {
    name: "Git",
    neededBy: TERRAFORM_TESTS,
    isInstalled: isOnPath("git"),
    fetch: (env) => fetchEnvironment(["git"], env),
    debian: ["git"],
  },
  {
    name: "OpenSSL",
    neededBy: [
      "test/unit/endpoints/probes.test.ts",
      "test/unit/kube/connect.test.ts",
      "test/simulated/secretgen/certificates.test.ts",
      "test/cluster/terraform/inputs.test.ts",
    ],
    isInstalled: isOnPath("openssl"),
    fetch: (env) => fetchEnvironment(["openssl=3"], env),
    debian: ["openssl"],
  },
  {
    name: "OpenSSH's client",
    neededBy: ["test/simulated/secretgen/generators.test.ts", REPOSITORY_TESTS],
    isInstalled: isOnPath("ssh", "ssh-keygen"),
    fetch: fetchOpenSsh,
    debian: ["openssh-client"],
  },
  {
    name: "OpenSSH's server",
    neededBy: [REPOSITORY_TESTS],
    isInstalled: (env) => which("sshd", [...pathOf(env), "/usr/sbin"]) !== undefined,
    fetch: fetchOpenSsh,
    debian: ["openssh-server", "git"],
  },
  {
    name: "ps",
    neededBy: [
      "test/unit/testing/control-plane.test.ts",
      "test/cluster/ansible/runs.test.ts",
      "test/cluster/dev.test.ts",
      "test/cluster/terraform/inputs.test.ts",
    ],
    isInstalled: isOnPath("ps"),
    fetch: (env) => fetchEnvironment(["procps-ng"], env),
    debian: ["procps"],
  },
  {
    name: "Bubblewrap",
    neededBy: ["test/cluster/ansible/projects.test.ts", ...IMAGE_TESTS],
    isInstalled: isOnPath("bwrap"),
    fetch: (env) => fetchEnvironment(["bubblewrap"], env),
    debian: ["bubblewrap"],
  },
  {
    name: "Node.js 22 and 24",
    neededBy: IMAGE_TESTS,
    // They stay off PATH.
    async fetch(env) {
      for (const version of [22, 24]) await fetchEnvironment([`nodejs=${version}`], env);
    },
  },
  {
    name: "A registry, with skopeo and umoci,",
    neededBy: IMAGE_TESTS,
    isInstalled: isOnPath("docker-registry", "skopeo", "umoci"),
    debian: ["docker-registry", "skopeo", "umoci"],
  },
  {
    name: "Buildah, with mmdebstrap,",
    neededBy: [SLOW_IMAGE_TESTS],
    isInstalled: isOnPath("buildah", "mmdebstrap"),
    debian: ["buildah", "mmdebstrap"],
  },
  {
    // conda-forge's ansible-runner stops at version 1, for Python 2.
    name: "Ansible, with ansible-runner and its Kubernetes modules,",
    neededBy: [
      "test/browser/walks.test.ts",
      "test/cluster/ansible/lifecycle.test.ts",
      "test/cluster/ansible/projects.test.ts",
      "test/cluster/ansible/runs.test.ts",
      "test/cluster/production/deploy.test.ts",
    ],
    isInstalled: isAnsibleInstalled,
    debian: ["ansible", "python3-ansible-runner", "python3-kubernetes", "python3-jsonpatch"],
  },
  {
    name: "Chromium",
    neededBy: ["test/browser/"],
    isInstalled: canLaunchChromium,
    debian: ["chromium-headless-shell", "fonts-liberation"],
  },
  {
    // conda-forge's prometheus package lacks promtool.
    name: "promtool",
    neededBy: ["test/cluster/production/on-call.test.ts", "test/cluster/production/metrics.test.ts", CHART_TESTS],
    isInstalled: isOnPath("promtool"),
    debian: ["prometheus"],
  },
  {
    name: "Helm 3 and 4",
    neededBy: [CHART_TESTS, "test/cluster/production/helm.test.ts"],
    async fetch() {
      for (const version of HELM_VERSIONS) await fetchHelm(version);
    },
  },
];

function isOnPath(...names: string[]) {
  return (env: NodeJS.ProcessEnv) => names.every((name) => which(name, pathOf(env)));
}

/** Returns what a program prints, or undefined if it is absent or fails. */
function readOutput(program: string, args: string[], env: NodeJS.ProcessEnv) {
  return promisify(execFile)(program, args, { env }).then(
    ({ stdout }) => stdout,
    () => undefined,
  );
}

async function isAnsibleInstalled({ PATH }: NodeJS.ProcessEnv) {
  if (!isOnPath("ansible-runner", "ansible-playbook")({ PATH })) return false;
  // The tests give Ansible an empty home folder, so what is installed in the user's own does not count.
  const env = { PATH, HOME: await mkdtemp(join(tmpdir(), "kubactor-test-")), LC_ALL: "C.UTF-8" };
  try {
    const [version = "", collections = ""] = await Promise.all([
      readOutput("ansible-playbook", ["--version"], env),
      readOutput("ansible-galaxy", ["collection", "list", "kubernetes.core"], env),
    ]);
    const python = /python version = .*\((\/.*)\)$/m.exec(version)?.[1] ?? "python3";
    const imported = await readOutput(python, ["-c", "import kubernetes, jsonpatch"], env);
    return collections.includes("kubernetes.core") && imported !== undefined;
  } finally {
    await rm(env.HOME, { recursive: true, force: true });
  }
}

async function canLaunchChromium() {
  // Playwright is slow to load, and most runs do not need it.
  const { launchChromium } = await import("../../../bench/chromium.ts");
  try {
    await (await launchChromium()).close();
    return true;
  } catch {
    return false;
  }
}
