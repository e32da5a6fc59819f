import { gzipSync } from "node:zlib";
import { type Kube, Lease, Namespace, type Right, Role, RoleBinding, Secret, ServiceAccount } from "kubactor";
import type { Claim } from "./resource.ts";
import { ACCOUNT } from "./runners/runner.ts";
import { type Data, decode, digestOf, encode, type Inputs, type Pins, secretsOf } from "./step/protocol.ts";
import { holdsResources, type State, stateIn } from "./step/state.ts";

const TENANT_LABEL = "kubactor.dev/tenant";

/** What a destroy or a drift check runs: the last apply that was begun. */
export interface Applied {
  commit: string;
  pins?: Pins;
  inputs: Inputs;
}

type Name = keyof ReturnType<typeof secretsOf>;

const STATE_VERBS = ["get", "list", "create", "update", "patch", "delete"] as const;

/** State namespaces are made as tenants appear, so no role can name them. The operator must hold all that it grants there. */
export const VAULT_RIGHTS: Right[] = [
  ...[Namespace, ServiceAccount, Role, RoleBinding].map(
    (resource): Right => ({ resource, verbs: ["get", "create"], namespace: "*" }),
  ),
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

  constructor({ metadata: { name, namespace: tenant = "" } }: Pick<Claim, "metadata">, kube: Kube, prefix: string) {
    const plain = prefix + tenant;
    // A hashed name lacks the prefix's last hyphen, so no tenant can choose a name that collides with it.
    this.namespace = plain.length <= 63 ? plain : `${prefix.slice(0, -1)}0${digestOf(tenant).slice(0, 32)}`;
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

  async read(name: Name): Promise<Data | undefined> {
    return (await this.#kube.get(Secret, this.names[name], this.namespace))?.data;
  }

  /** Sets these keys and removes those that are `null`, in one write. */
  async write(name: Name, data: Record<string, string | null>): Promise<void> {
    await this.#kube.unowned.create(Secret, { metadata: { name: this.names[name], namespace: this.namespace } });
    await this.#kube.patch(Secret, this.names[name], { data }, this.namespace);
  }

  async remove(...names: Name[]): Promise<void> {
    for (const name of names) await this.#kube.unowned.delete(Secret, this.names[name], this.namespace);
  }

  async applied(): Promise<Applied | undefined> {
    return decode((await this.read("applied"))?.applied);
  }

  recordApplied(applied: Applied): Promise<void> {
    return this.write("applied", { applied: encode(applied) });
  }

  /** The state in the `kubernetes` backend. */
  async state(): Promise<State | undefined> {
    return stateIn({ data: await this.read("state") });
  }

  /** Stores a state as the backend would. */
  async putState(text: string): Promise<void> {
    const labels = {
      tfstate: "true",
      tfstateSecretSuffix: this.key,
      tfstateWorkspace: "default",
      "app.kubernetes.io/managed-by": "terraform",
    };
    await this.#kube.unowned.apply(Secret, {
      metadata: { name: this.names.state, namespace: this.namespace, labels, annotations: { encoding: "gzip" } },
      data: { tfstate: gzipSync(text).toString("base64") },
    });
  }

  /** Removes all that is kept for the claim, but never a state that still lists something. */
  async empty(): Promise<void> {
    await this.remove("run", "plan");
    if (holdsResources(await this.state()) || (await this.read("unsaved"))) return;
    await this.remove("applied", "state");
    await this.#kube.unowned.delete(Lease, `lock-${this.names.state}`, this.namespace);
  }

  #isOurs(namespace: Namespace | undefined): boolean {
    return namespace?.metadata.labels?.[TENANT_LABEL] === this.#tenant;
  }
}
