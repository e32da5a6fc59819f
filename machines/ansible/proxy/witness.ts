import type { UnknownObject } from "kubactor";

/** The objects of one kind in one namespace, or of a cluster-scoped kind. */
export interface Scope {
  apiVersion: string;
  kind: string;
  namespace?: string | undefined;
}

/** Is told of what a run does through the proxy, before the playbook gets the response. No method may reject. */
export interface Witness {
  /** The run is about to create a dependent. */
  creating(scope: Scope): Promise<void>;
  read(object: UnknownObject): Promise<void>;
  wrote(object: UnknownObject): Promise<void>;
  deleted(scope: Scope, name: string): void;
}
