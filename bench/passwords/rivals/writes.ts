import { randomBytes } from "node:crypto";

// What a Password needs at the least: the bodies of the two writes that both rivals make.

export const [GROUP, VERSION, PLURAL] = ["secretgen.k14s.io", "v1alpha1", "passwords"];

export interface Password {
  apiVersion: string;
  kind: string;
  metadata: { name: string; namespace: string; uid: string; generation: number };
  status?: { observedGeneration?: number };
}

export function secretFor({ apiVersion, kind, metadata: { name, uid } }: Password): object {
  return {
    apiVersion: "v1",
    kind: "Secret",
    metadata: { name, ownerReferences: [{ apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true }] },
    type: "kubernetes.io/basic-auth",
    stringData: { password: randomBytes(20).toString("hex") },
  };
}

export function succeeded(password: Password): object {
  const status = {
    observedGeneration: password.metadata.generation,
    friendlyDescription: "Reconcile succeeded",
    conditions: [{ type: "ReconcileSucceeded", status: "True" }],
  };
  return { ...password, status };
}
