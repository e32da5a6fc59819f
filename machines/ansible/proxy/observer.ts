import type { UnknownObject } from "kubactor";

/** The objects of one kind in one namespace, or of a cluster-scoped kind. */
export interface ObjectScope {
  apiVersion: string;
  kind: string;
  namespace?: string | undefined;
}

/** Is told of what a run does through the proxy, before the playbook gets the response. No method may reject. */
export interface ProxyObserver {
  /** The run is about to create a dependent. */
  beforeCreate(scope: ObjectScope): Promise<void>;
  onRead(object: UnknownObject): Promise<void>;
  onWrite(object: UnknownObject): Promise<void>;
  onDelete(scope: ObjectScope, name: string): void;
}
