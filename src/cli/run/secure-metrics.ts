import { RestClient } from "../../kube/transport/rest-client.ts";
import { connect } from "../../kube/transport/connect.ts";
import { realEnvironment } from "../../kube/time.ts";
import type { ConnectionFlags } from "../target.ts";

/** Resolves to the HTTP status that refuses a request with this Authorization header, or to nothing if it may pass. */
export type Authorize = (header: string | undefined, path: string) => Promise<401 | 403 | undefined>;

/** The answer to a TokenReview or a SubjectAccessReview. */
interface AuthReview {
  status?: {
    authenticated?: boolean;
    allowed?: boolean;
    user?: { username?: string; uid?: string; groups?: string[]; extra?: object };
  };
}

/** Asks the API server whose token a request has, and whether that user may get the path. */
export async function createAuthorizer(flags: ConnectionFlags, signal: AbortSignal): Promise<Authorize> {
  const connection = await connect(flags);
  signal.addEventListener("abort", () => connection.close());
  const api = new RestClient(connection, realEnvironment());
  const review = async (path: string, spec: object): Promise<AuthReview["status"]> =>
    (await api.request<AuthReview>({ method: "POST", path, body: { spec } })).status;
  return async (header, path) => {
    const [, token] = /^Bearer +(\S+)$/i.exec(header ?? "") ?? [];
    const login = token ? await review("/apis/authentication.k8s.io/v1/tokenreviews", { token }) : undefined;
    if (!login?.authenticated) return 401;
    const { username: user, uid, groups, extra } = login.user ?? {};
    const access = { user, uid, groups, extra, nonResourceAttributes: { path, verb: "get" } };
    return (await review("/apis/authorization.k8s.io/v1/subjectaccessreviews", access))?.allowed ? undefined : 403;
  };
}
