import { gzipSync } from "node:zlib";
import { type Kube, Lease, Namespace, type Right, Role, RoleBinding, Secret, ServiceAccount } from "kubactor";
import type { Claim } from "../resource.ts";
import { SERVICE_ACCOUNT } from "../runners/runner.ts";
import { getParts, removeParts } from "../step/secret-parts.ts";
import {
  type ApplyRecord,
  type ClaimSecretName,
  type EncodedSecretData,
  decode,
  hashStrings,
  encode,
  listAppliedSecretValues,
  type SecretParts,
  STEPS,
  secretNames,
  stateSecretName,
} from "../step/protocol.ts";
import { holdsResources, type TerraformState, decodeStateSecret } from "../step/state/state.ts";

const TENANT_LABEL = "kubactor.dev/tenant";
/** The most bytes of secret values from earlier applies that are kept beside the inputs of the last one. */
const EARLIER_VALUES_LIMIT = 256 * 1024;

const STATE_VERBS = ["get", "list", "create", "update", "patch", "delete"] as const;

/**
 * The rights that the store needs. They are cluster-wide, because state namespaces are created as tenants appear. They
 * include all that the operator grants to the runner, since RBAC lets nobody grant a right that they lack.
 */
export const STATE_STORE_RIGHTS: Right[] = [
  ...[Namespace, ServiceAccount, Role, RoleBinding].map(
    (resource): Right => ({ resource, verbs: ["get", "create"], namespace: "*" }),
  ),
  { resource: Namespace, verbs: ["list"], namespace: "*" },
  ...[Secret, Lease].map((resource): Right => ({ resource, verbs: STATE_VERBS, namespace: "*" })),
];

/**
 * The Secrets that hold a claim's Terraform state, saved plan and last run. They are in a namespace that the operator
 * keeps for the claim's namespace (its tenant). They have no owner reference and are named after the claim, so they
 * outlive the claim, the tenant's namespace, and a restore from backup.
 */
export class StateStore {
  readonly namespace: string;
  /**
   * Identifies the claim in Secret names and label values. It never ends in `-<number>`, which the `kubernetes` backend
   * would take for a part of a large state.
   */
  readonly key: string;
  readonly names: Record<ClaimSecretName, string>;
  readonly #kube: Kube;
  readonly #tenant: string;

  /** Opens the store in `status.stateNamespace` if that namespace exists, and else in the one that the prefix gives. */
  static async open(claim: Claim, kube: Kube, prefix: string): Promise<StateStore> {
    const usual = new StateStore(claim, kube, prefix);
    const namespace = claim.status?.stateNamespace ?? usual.namespace;
    if (namespace === usual.namespace || !/^[a-z0-9-]{1,63}$/.test(namespace)) return usual;
    const remembered = new StateStore(claim, kube, prefix, namespace);
    return (await remembered.exists()) ? remembered : usual;
  }

  constructor({ metadata }: Pick<Claim, "metadata">, kube: Kube, prefix: string, namespace?: string) {
    const { name, namespace: tenant = "" } = metadata;
    const plain = prefix + tenant;
    // A hashed name lacks the prefix's last hyphen, so no tenant can choose a name that collides with it.
    this.namespace =
      namespace ?? (plain.length <= 63 ? plain : `${prefix.slice(0, -1)}0${hashStrings(tenant).slice(0, 32)}`);
    this.key = `${name.replaceAll(".", "-").slice(0, 24)}-k${hashStrings(name).slice(0, 12)}`;
    this.names = secretNames(this.key);
    this.#kube = kube;
    this.#tenant = tenant;
  }

  /** Makes the namespace, and the service account that may use its Secrets and locks and nothing else. */
  async prepare(): Promise<void> {
    const { namespace } = this;
    const { unowned } = this.#kube;
    const labels = { [TENANT_LABEL]: this.#tenant, "pod-security.kubernetes.io/enforce": "restricted" };
    if (!this.#isOwnNamespace(await unowned.create(Namespace, { metadata: { name: namespace, labels } }))) {
      throw new Error(
        `The namespace ${namespace} was not made by this operator, so no state is kept there. Remove it, or choose another --state-namespace-prefix.`,
      );
    }
    const metadata = { name: SERVICE_ACCOUNT, namespace };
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
      roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "Role", name: SERVICE_ACCOUNT },
      subjects: [{ kind: "ServiceAccount", ...metadata }],
    });
  }

  /** Whether the namespace exists and was created by the operator. If not, nothing in it can be trusted. */
  async exists(): Promise<boolean> {
    return this.#isOwnNamespace(await this.#kube.get(Namespace, this.namespace));
  }

  /**
   * Finds another state namespace in which this claim has been applied, as under an earlier prefix. The result is only
   * reported to a person and never used, since anyone who may create a namespace can give it the tenant's label.
   */
  async findOtherNamespace(): Promise<string | undefined> {
    const selector = { matchLabels: { [TENANT_LABEL]: this.#tenant } };
    for (const { metadata } of await this.#kube.list(Namespace, { selector })) {
      if (metadata.name === this.namespace) continue;
      const applied = await this.#kube.get(Secret, this.names.applied, metadata.name);
      if (applied || (await this.holdsResources(metadata.name))) return metadata.name;
    }
    return undefined;
  }

  async read(name: ClaimSecretName): Promise<EncodedSecretData | undefined> {
    return (await this.#kube.get(Secret, this.names[name], this.namespace))?.data;
  }

  /** Sets these keys and removes those that are `null`, in one write. */
  async write(name: ClaimSecretName, data: Record<string, string | null>): Promise<void> {
    await this.#kube.unowned.create(Secret, { metadata: { name: this.names[name], namespace: this.namespace } });
    await this.#kube.patch(Secret, this.names[name], { data }, this.namespace);
  }

  readParts(name: ClaimSecretName, parts: SecretParts): Promise<Buffer | undefined> {
    return getParts({ get: (part) => this.#kube.get(Secret, part, this.namespace) }, this.names[name], parts);
  }

  /** Removes these Secrets, with their parts. */
  async remove(...names: ClaimSecretName[]): Promise<void> {
    const store = {
      get: (name: string): Promise<Secret | undefined> => this.#kube.get(Secret, name, this.namespace),
      delete: (name: string): Promise<void> => this.#delete(name),
    };
    for (const name of names) {
      if (name === "plan" || name === "review") await removeParts(store, this.names[name]);
      await this.#delete(this.names[name]);
    }
  }

  async readLastApply(): Promise<ApplyRecord | undefined> {
    return decode((await this.read("applied"))?.applied);
  }

  /** Records an apply that is about to begin. Secret values of earlier applies are kept, so that plans redact them. */
  async recordApplied(applied: ApplyRecord): Promise<void> {
    const all = listAppliedSecretValues(await this.read("applied"));
    const current = Object.values(applied.inputs.secretVariables);
    let room = EARLIER_VALUES_LIMIT;
    const earlier = [...new Set(all)]
      .filter((value) => !current.includes(value))
      .filter((value) => (room -= Buffer.byteLength(JSON.stringify(value))) >= 0);
    await this.write("applied", {
      applied: encode(applied),
      earlierValues: earlier.length > 0 ? encode(earlier) : null,
    });
  }

  /** Reads a workspace's state from the Secret of the `kubernetes` backend. */
  async readState(workspace?: string): Promise<TerraformState | undefined> {
    return decodeStateSecret(await this.#kube.get(Secret, stateSecretName(this.key, workspace), this.namespace));
  }

  /** Whether the state of any workspace in the `kubernetes` backend lists resources. */
  async holdsResources(namespace: string = this.namespace): Promise<boolean> {
    return (await this.#listStates(namespace)).some((secret) => holdsResources(decodeStateSecret(secret)));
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
        name: stateSecretName(this.key, workspace),
        namespace: this.namespace,
        labels,
        annotations: { encoding: "gzip" },
      },
      data: { tfstate: gzipSync(text).toString("base64") },
    });
  }

  /** Removes the claim's Secrets. A state that lists resources, or is unsaved, stays with the record of its apply. */
  async cleanUp(): Promise<void> {
    await this.remove("run", "plan", "review");
    for (const step of STEPS) await this.#delete(`${this.names.log}-${step}`);
    if ((await this.holdsResources()) || (await this.read("unsaved"))) return;
    await this.remove("applied", "outputs");
    for (const { metadata } of await this.#listStates(this.namespace)) {
      await this.#kube.unowned.delete(Lease, `lock-${metadata.name}`, this.namespace);
      await this.#delete(metadata.name);
    }
  }

  #listStates(namespace: string): Promise<Secret[]> {
    return this.#kube.list(Secret, { namespace, selector: { matchLabels: { tfstateSecretSuffix: this.key } } });
  }

  async #delete(name: string): Promise<void> {
    await this.#kube.unowned.delete(Secret, name, this.namespace);
  }

  #isOwnNamespace(namespace: Namespace | undefined): boolean {
    return namespace?.metadata.labels?.[TENANT_LABEL] === this.#tenant;
  }
}
