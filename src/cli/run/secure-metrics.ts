import type { Logger } from "pino";
import { RestClient } from "../../kube/transport/rest-client.ts";
import { connect } from "../../kube/transport/connect.ts";
import { realEnvironment } from "../../kube/time.ts";
import { messageOf } from "../../resource/errors.ts";
import { DedupLogger } from "../../runtime/observability/dedup-logger.ts";
import type { ConnectionFlags } from "../target.ts";

type Refusal = 401 | 403 | 503;

/** Resolves to the HTTP status that refuses a request with this Authorization header, or to nothing if it may pass. */
export type Authorize = (header: string | undefined, path: string) => Promise<Refusal | undefined>;

/** The answer to a TokenReview or a SubjectAccessReview. */
interface AuthReview {
  status?: {
    authenticated?: boolean;
    allowed?: boolean;
    user?: { username?: string; uid?: string; groups?: string[]; extra?: object };
  };
}

const TOPIC = "metrics reviews";

/** Asks the API server whose token a request has, and whether that user may get the path. */
export async function createAuthorizer(flags: ConnectionFlags, log: Logger, signal: AbortSignal): Promise<Authorize> {
  const connection = await connect(flags);
  signal.addEventListener("abort", () => connection.close());
  const environment = realEnvironment();
  const api = new RestClient(connection, environment);
  const dedupLog = new DedupLogger(log, environment.clock);
  return async (header, path) => {
    const [, token] = /^Bearer +(\S+)$/i.exec(header ?? "") ?? [];
    if (!token) return 401;
    try {
      const refusal = await reviewCaller(api, token, path);
      dedupLog.resolved(TOPIC, "Callers of the metrics can be checked again.");
      return refusal;
    } catch (error) {
      // The cause names this process's account and server, which a caller who is not yet known must not learn.
      dedupLog.error(TOPIC, `Cannot check a caller of the metrics, so it is refused: ${messageOf(error)}`);
      return 503;
    }
  };
}

async function reviewCaller(api: RestClient, token: string, path: string): Promise<Refusal | undefined> {
  const review = async (endpoint: string, spec: object): Promise<AuthReview["status"]> =>
    (await api.request<AuthReview>({ method: "POST", path: endpoint, body: { spec } })).status;
  const login = await review("/apis/authentication.k8s.io/v1/tokenreviews", { token });
  if (!login?.authenticated) return 401;
  const { username: user, uid, groups, extra } = login.user ?? {};
  const access = { user, uid, groups, extra, nonResourceAttributes: { path, verb: "get" } };
  return (await review("/apis/authorization.k8s.io/v1/subjectaccessreviews", access))?.allowed ? undefined : 403;
}
