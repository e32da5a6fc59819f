import { groupOf, type Kind, type ObjectName } from "../../resource/object.ts";
import { hasStatus } from "../errors.ts";
import type { Client } from "./client.ts";

/** One verb on a subresource of one object. */
export interface Access extends ObjectName {
  kind: Kind;
  subresource: string;
  verb: string;
}

/** The user name that the API server knows the client by. Undefined if the server does not tell, as before 1.28. */
export async function fetchUserName({ rest }: Client, signal?: AbortSignal): Promise<string | undefined> {
  const path = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
  type Review = { status?: { userInfo?: { username?: string } } };
  try {
    return (await rest.request<Review>({ method: "POST", path, body: {}, signal })).status?.userInfo?.username;
  } catch (error) {
    if (hasStatus(error, 403, 404)) return undefined;
    throw error;
  }
}

/** Asks the API server whether the client has a right. */
export async function isAllowed(client: Client, access: Access, signal?: AbortSignal): Promise<boolean> {
  const { kind, namespace, name, subresource, verb } = access;
  const { plural: resource } = await client.locate(kind);
  const path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
  const body = { spec: { resourceAttributes: { group: groupOf(kind), resource, subresource, namespace, name, verb } } };
  const review = await client.rest.request<{ status?: { allowed?: boolean } }>({ method: "POST", path, body, signal });
  return review.status?.allowed === true;
}
