import { gzipSync } from "node:zlib";
import { type Kube, Lease, Namespace, type Right, Role, RoleBinding, Secret, ServiceAccount } from "kubactor";
import type { Claim } from "./resource.ts";
import { ACCOUNT } from "./runners/runner.ts";
import { getParts, removeParts } from "./step/parts.ts";
import {
  type Applied,
  type Data,
  decode,
  digestOf,
  encode,
  type Parts,
  STEPS,
  secretsOf,
  stateSecretOf,
} from "./step/protocol.ts";
import { holdsResources, type State, stateIn } from "./step/state.ts";

const TENANT_LABEL = "kubactor.dev/tenant";
/** The most bytes of values that earlier applies had from Secrets. They are kept beside the inputs of the last. */
const EARLIER_VALUES_LIMIT = 256 * 1024;

type Name = keyof ReturnType<typeof secretsOf>;

const STATE_VERBS = ["get", "list", "create", "update", "patch", "delete"] as const;

/** State namespaces are made as tenants appear, so no role can name them. The operator must hold all that it grants there. */
export const VAULT_RIGHTS: Right[] = [
  ...[Namespace, ServiceAccount, Role, RoleBinding].map(
    (resource): Right => ({ resource, verbs: ["get", "create"], namespace: "*" }),
  ),
  { resource: Namespace, verbs: ["list"], namespace: "*" },
  ...[Secret, Lease].map((resource): Right => ({ resource, verbs: STATE_VERBS, namespace: "*" })),
];

/**
 * A claim's Secrets, in the namespace that the operator keeps for its tenant. Nothing there has an owner, and all is
 * keyed by the claim's name, so it outlives the claim, the tenant's namespace, and a restore from backup.
 */
export class Vault {
  readonly namespace: string;
  /** Fit for a label's value. It never ends in a number, which the backend would take for a part of a state. */
  readonly key: string;
  readonly names: Record<Name, string>;
  readonly #kube: Kube;
  readonly #tenant: string;

  /** The vault that the claim remembers in status, if that is still there, and else the one that the prefix names. */
  static async open(claim: Claim, kube: Kube, prefix: string): Promise<Vault> {
    const usual = new Vault(claim, kube, prefix);
    const namespace = claim.status?.stateNamespace ?? usual.namespace;
    if (namespace === usual.namespace || !/^[a-z0-9-]{1,63}$/.test(namespace)) return usual;
    const remembered = new Vault(claim, kube, prefix, namespace);
    return (await remembered.exists()) ? remembered : usual;
  }

  constructor({ metadata }: Pick<Claim, "metadata">, kube: Kube, prefix: string, namespace?: string) {
    const { name, namespace: tenant = "" } = metadata;
    const plain = prefix + tenant;
    // A hashed name lacks the prefix's last hyphen, so no tenant can choose a name that collides with it.
    this.namespace =
      namespace ?? (plain.length <= 63 ? plain : `${prefix.slice(0, -1)}0${digestOf(tenant).slice(0, 32)}`);
    this.key = `${name.replaceAll(".", "-").slice(0, 24)}-k${digestOf(name).slice(0, 12)}`;
    this.names = secretsOf(this.key);
    this.#kube = kube;
    this.#tenant = tenant;
  }

  /** Makes the namespace, and the service account that may use its Secrets and locks and nothing else. */
  async prepare(): Promise<void> {
    const { namespace } = this;
    const { unowned } = this.#kube;
    const labels = { [TENANT_LABEL]: this.#tenant, "pod-security.kubernetes.io/enforce": "restricted" };
    if (!this.#isOurs(await unowned.create(Namespace, { metadata: { name: namespace, labels } }))) {
      throw new Error(
        `The namespace ${namespace} was not made by this operator, so no state is kept there. Remove it, or choose another --state-namespace-prefix.`,
      );
    }
    const metadata = { name: ACCOUNT, namespace };
    const verbs = [...STATE_VERBS];
    await unowned.create(ServiceAccount, { metadata });
    await unowned.create(Role, {
      metadata,
      rules: [
        { apiGroups: [""], resources: ["secrets"], verbs },
        { apiGroups: ["coordination.k8s.io"], resources: ["leases"], verbs },
      ],
    });
    await unowned.create(RoleBinding, {
      metadata,
      roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: ACCOUNT },
      subjects: [{ kind: "ServiceAccount", ...metadata }],
    });
  }

  /** Whether the namespace is there, and is the operator's. If it is not, nothing in it can be believed. */
  async exists(): Promise<boolean> {
    return this.#isOurs(await this.#kube.get(Namespace, this.namespace));
  }

  /**
   * Another namespace of the tenant in which this claim has been applied, as under an earlier prefix. It is only ever
   * named to a person, since whoever may create a namespace can give it the label.
   */
  async findOther(): Promise<string | undefined> {
    const selector = { matchLabels: { [TENANT_LABEL]: this.#tenant } };
    for (const { metadata } of await this.#kube.list(Namespace, { selector })) {
      if (metadata.name === this.namespace) continue;
      const applied = await this.#kube.get(Secret, this.names.applied, metadata.name);
      if (applied || (await this.holdsResources(metadata.name))) return metadata.name;
    }
    return undefined;
  }

  async read(name: Name): Promise<Data | undefined> {
    return (await this.#kube.get(Secret, this.names[name], this.namespace))?.data;
  }

  /** Sets these keys and removes those that are `null`, in one write. */
  async write(name: Name, data: Record<string, string | null>): Promise<void> {
    await this.#kube.unowned.create(Secret, { metadata: { name: this.names[name], namespace: this.namespace } });
    await this.#kube.patch(Secret, this.names[name], { data }, this.namespace);
  }

  readParts(name: Name, parts: Parts): Promise<Buffer | undefined> {
    return getParts({ get: (part) => this.#kube.get(Secret, part, this.namespace) }, this.names[name], parts);
  }

  /** Removes these Secrets, with their parts. */
  async remove(...names: Name[]): Promise<void> {
    const store = {
      get: (name: string): Promise<Secret | undefined> => this.#kube.get(Secret, name, this.namespace),
      delete: (name: string): Promise<void> => this.#delete(name),
    };
    for (const name of names) {
      if (name === "plan" || name === "review") await removeParts(store, this.names[name]);
      await this.#delete(this.names[name]);
    }
  }

  async applied(): Promise<Applied | undefined> {
    return decode((await this.read("applied"))?.applied);
  }

  /** The values that earlier applies had from Secrets are kept too: what is still deployed must stay hidden in plans. */
  async recordApplied(applied: Applied): Promise<void> {
    const before = await this.read("applied");
    const last = decode<Applied>(before?.applied);
    const current = Object.values(applied.inputs.secretVariables);
    const all = [
      ...Object.values(last?.inputs.secretVariables ?? {}),
      ...(decode<string[]>(before?.earlierValues) ?? []),
    ];
    let room = EARLIER_VALUES_LIMIT;
    const earlier = [...new Set(all)]
      .filter((value) => !current.includes(value))
      .filter((value) => (room -= Buffer.byteLength(JSON.stringify(value))) >= 0);
    await this.write("applied", {
      applied: encode(applied),
      earlierValues: earlier.length > 0 ? encode(earlier) : null,
    });
  }

  /** A workspace's state in the `kubernetes` backend. */
  async state(workspace?: string): Promise<State | undefined> {
    return stateIn(await this.#kube.get(Secret, stateSecretOf(this.key, workspace), this.namespace));
  }

  /** Whether the state of any workspace in the `kubernetes` backend lists resources. */
  async holdsResources(namespace: string = this.namespace): Promise<boolean> {
    return (await this.#states(namespace)).some((secret) => holdsResources(stateIn(secret)));
  }

  /** Stores a state as the backend would. */
  async putState(text: string, workspace: string = "default"): Promise<void> {
    const labels = {
      tfstate: "true",
      tfstateSecretSuffix: this.key,
      tfstateWorkspace: workspace,
      "app.kubernetes.io/managed-by": "terraform",
    };
    await this.#kube.unowned.apply(Secret, {
      metadata: {
        name: stateSecretOf(this.key, workspace),
        namespace: this.namespace,
        labels,
        annotations: { encoding: "gzip" },
      },
      data: { tfstate: gzipSync(text).toString("base64") },
    });
  }

  /** Removes all that is kept for the claim, but never a state that still lists something. */
  async empty(): Promise<void> {
    await this.remove("run", "plan", "review");
    for (const step of STEPS) await this.#delete(`${this.names.log}-${step}`);
    if ((await this.holdsResources()) || (await this.read("unsaved"))) return;
    await this.remove("applied", "outputs");
    for (const { metadata } of await this.#states(this.namespace)) {
      await this.#kube.unowned.delete(Lease, `lock-${metadata.name}`, this.namespace);
      await this.#delete(metadata.name);
    }
  }

  #states(namespace: string): Promise<Secret[]> {
    return this.#kube.list(Secret, { namespace, selector: { matchLabels: { tfstateSecretSuffix: this.key } } });
  }

  async #delete(name: string): Promise<void> {
    await this.#kube.unowned.delete(Secret, name, this.namespace);
  }

  #isOurs(namespace: Namespace | undefined): boolean {
    return namespace?.metadata.labels?.[TENANT_LABEL] === this.#tenant;
  }
}
