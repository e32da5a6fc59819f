import { map, type Observable } from "rxjs";
import type { Connection, HttpRequest } from "../../kube/transport/connection.ts";
import type { Environment } from "../../kube/time.ts";
import type { Manifest } from "../../resource/crd/admission-policy.ts";
import type { Crd } from "../../resource/crd/crd.ts";
import type { Kind, KubeObject } from "../../resource/object.ts";
import { CRDS, NAMESPACES } from "./kinds/built-in-kinds.ts";
import type { ServerBackend } from "./call.ts";
import { findKindByName } from "./kinds/catalog.ts";
import { GarbageCollector } from "./garbage-collector.ts";
import { type MemoryWebhook, ReviewNeeded } from "./admission.ts";
import type { DeletionPolicy } from "./cel/deletion-policies.ts";
import { withClusterIp } from "./cluster-ip.ts";
import { connectTo, type RequestHandler } from "./connection.ts";
import { freezeSpec } from "./kinds/custom-kinds.ts";
import { type Document, equal, timestamp } from "./json.ts";
import { route } from "./router.ts";
import type { ServedKind } from "./kinds/served.ts";
import { Storage } from "./storage.ts";

export interface ObjectChange {
  type: "ADDED" | "MODIFIED" | "DELETED";
  object: KubeObject;
}

const INITIAL_NAMESPACES = ["default", "kube-node-lease", "kube-public", "kube-system"];

/** The CEL expressions that this process has warned of. An exploration makes hundreds of servers with the same rules. */
const WARNED: Set<string> = new Set();

function warnOfUnchecked(expression: string, why: string): void {
  if (WARNED.has(expression)) return;
  WARNED.add(expression);
  process.emitWarning(
    `The simulation did not check the CEL expression \`${expression}\`, so it may accept what a cluster refuses. Test that on a real control plane.`,
    { code: "KUBACTOR_UNCHECKED_CEL", detail: why },
  );
}

/**
 * A Kubernetes API server in memory, with the built-in kinds and a new cluster's namespaces. It does no I/O and sets no
 * real timer, so the same requests in the same environment always get the same answers.
 * docs/memory-server.md says what it leaves out.
 */
export class MemoryServer {
  /** Every stored change, emitted while it is made. The objects are frozen. */
  readonly changes: Observable<ObjectChange>;
  /** Emits when the store has been taken back to a backup, which `changes` does not report. */
  readonly restores: Observable<void>;
  readonly #backend: ServerBackend;
  readonly #collector: GarbageCollector;

  constructor(environment: Pick<Environment, "clock" | "newId">) {
    const storage = new Storage();
    this.#backend = {
      storage,
      clock: environment.clock,
      newId: () => environment.newId(),
      onUnchecked: warnOfUnchecked,
    };
    this.#collector = new GarbageCollector(this.#backend);
    this.changes = storage.changes.pipe(map(({ type, entry }) => ({ type, object: entry.object })));
    this.restores = storage.restores;
    for (const name of INITIAL_NAMESPACES) this.#seed(NAMESPACES, { name }, undefined);
  }

  /** Serves a CRD at once, in place of any CRD of that name. Its served kinds are computed once for each CRD object. */
  install(crd: Crd): void {
    this.#seed(CRDS, crd.metadata, freezeSpec(crd.spec));
  }

  /** Opens a connection. Closing it drops only its own watches. */
  connect(): Connection {
    return connectTo((request) => this.#answer(request, this.#backend));
  }

  /** From now on, each new Service gets a cluster IP. */
  allocateClusterIps(): void {
    this.#backend.allocate = withClusterIp;
  }

  /** Replaces the validating webhooks. */
  setWebhooks(webhooks: readonly MemoryWebhook[]): void {
    this.#backend.webhooks = webhooks;
  }

  /** Replaces the admission policies. It takes only those from `buildDeletionPolicies`. */
  setDeletionPolicies(manifests: readonly Manifest[]): void {
    const policies = manifests.filter(({ kind }) => kind === "ValidatingAdmissionPolicy");
    this.#backend.deletionPolicies = policies as DeletionPolicy[];
  }

  /**
   * Returns the stored objects, frozen. With a kind, they are sorted by namespace and name. Without one, they include
   * the namespaces and CRDs.
   */
  objects(kind?: Kind): KubeObject[] {
    const { storage } = this.#backend;
    if (!kind) return storage.all().map(({ object }) => object);
    const served = findKindByName(storage, kind);
    return served ? storage.list(served).map(({ object }) => object) : [];
  }

  /** Whether the kind is built in, or has a CRD. */
  serves(kind: Kind): boolean {
    return findKindByName(this.#backend.storage, kind) !== undefined;
  }

  /** Raises a stored object's generation, as an edit that is undone at once would. */
  raiseGeneration(object: KubeObject): void {
    const { storage } = this.#backend;
    const kind = findKindByName(storage, object);
    const stored = kind && storage.get(kind, object.metadata)?.object;
    if (!kind || !stored) return;
    storage.put(kind, {
      ...stored,
      metadata: { ...stored.metadata, generation: (stored.metadata.generation ?? 0) + 1 },
    });
  }

  /** Forgets the changes so far. A watch from an earlier version, or the next page of an earlier list, gets 410. */
  compact(): void {
    this.#backend.storage.compact();
  }

  /** Returns the function that takes the store back to how it is now, and ends the open watches. */
  backUp(): () => void {
    const { storage } = this.#backend;
    const { revision } = storage;
    return () => storage.restore(revision);
  }

  #answer(request: HttpRequest, backend: ServerBackend): ReturnType<RequestHandler> {
    try {
      const answer = route(backend, request);
      this.#collector.run();
      return answer;
    } catch (error) {
      if (!(error instanceof ReviewNeeded)) throw error;
      return error
        .review()
        .then((refusal) =>
          refusal
            ? { status: refusal.code, text: JSON.stringify(refusal.status) }
            : this.#answer(request, { ...this.#backend, approval: error.approval }),
        );
    }
  }

  #seed(kind: ServedKind, given: Crd["metadata"], spec: object | undefined): void {
    const { storage, clock, newId } = this.#backend;
    const old = storage.get(kind, given)?.object;
    if (old && equal(old.spec, spec)) return;
    const metadata = {
      ...(old?.metadata ?? { uid: newId(), creationTimestamp: timestamp(clock.now()) }),
      ...given,
      generation: kind.generation && (old?.metadata.generation ?? 0) + 1,
    };
    const object = { apiVersion: kind.apiVersion, kind: kind.kind, metadata, spec } as Document;
    storage.put(kind, kind.prepare?.(object, old) ?? object);
  }
}
