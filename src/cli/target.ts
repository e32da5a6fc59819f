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

export async function scopeOf(word: string, flags: ConnectionFlags): Promise<ResourceClient> {
  const connection = await connect(flags);
  const client = new Client(connection, realEnvironment());
  return new ResourceClient(client, await kindOf(word, client), flags.namespace ?? connection.namespace);
}

/** `word` is any name that kubectl takes for a kind. */
export async function kindOf(word: string, client: Client): Promise<ApiResource> {
  const kinds = await client.discovery.search(word);
  const [kind] = kinds;
  if (!kind) {
    throw new Error(
      `The cluster has no kind "${word}". Check its name with \`kubectl api-resources\`, or install its CRD.`,
    );
  }
  // As in kubectl, a core kind wins over its namesakes.
  if (kinds.length > 1 && groupOf(kind) !== "") {
    throw new Error(`"${word}" may mean ${kinds.map(qualifiedName).join(" or ")}. Give one of those.`);
  }
  return kind;
}

/** Resolves `kind/name`. */
export async function targetOf(text: string, flags: ConnectionFlags): Promise<{ scope: ResourceClient; name: string }> {
  const [kind, name, ...rest] = text.split("/");
  if (!kind || !name || rest.length > 0) {
    throw new Error(`Name the resource as kind/name, such as website/hello, not "${text}". A namespace goes after -n.`);
  }
  return { scope: await scopeOf(kind, flags), name };
}
