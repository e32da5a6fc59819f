import { Client } from "../kube/client/client.ts";
import { connect } from "../kube/transport/connect.ts";
import type { ApiResource } from "../kube/client/discovery.ts";
import { realEnvironment } from "../kube/time.ts";
import { qualifiedName, ResourceClient } from "../remote/resource-client.ts";
import { groupOf } from "../resource/object.ts";

export interface ConnectionFlags {
  kubeconfig?: string;
  context?: string;
  namespace?: string;
}

/**
 * Connects to the cluster, and returns a client for the kind that `word` names, in the flags' or the context's
 * namespace.
 */
export async function connectToKind(word: string, flags: ConnectionFlags): Promise<ResourceClient> {
  const connection = await connect(flags);
  const client = new Client(connection, realEnvironment());
  return new ResourceClient(client, await findKind(word, client), flags.namespace ?? connection.namespace);
}

/** Finds a kind by any name that kubectl accepts for it. */
export async function findKind(word: string, client: Client): Promise<ApiResource> {
  const kinds = await client.discovery.search(word);
  const [kind] = kinds;
  if (!kind) {
    throw new Error(
      `The cluster has no kind "${word}". Check its name with \`kubectl api-resources\`, or install its CRD.`,
    );
  }
  // As in kubectl, a kind of the core group wins over others of the same name.
  if (kinds.length > 1 && groupOf(kind) !== "") {
    throw new Error(`"${word}" may mean ${kinds.map(qualifiedName).join(" or ")}. Give one of those.`);
  }
  return kind;
}

/** Resolves `kind/name` to a client for the kind, and the name. */
export async function resolveTarget(
  text: string,
  flags: ConnectionFlags,
): Promise<{ resources: ResourceClient; name: string }> {
  const [kind, name, ...rest] = text.split("/");
  if (!kind || !name || rest.length > 0) {
    throw new Error(`Name the resource as kind/name, such as website/hello, not "${text}". A namespace goes after -n.`);
  }
  return { resources: await connectToKind(kind, flags), name };
}
