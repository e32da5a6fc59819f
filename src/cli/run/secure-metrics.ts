import "reflect-metadata";
import { KeyObject, webcrypto } from "node:crypto";
import * as x509 from "@peculiar/x509";
import { RestClient } from "../../kube/transport/rest-client.ts";
import { connect } from "../../kube/transport/connect.ts";
import { realEnvironment } from "../../kube/time.ts";
import type { ConnectionFlags } from "../target.ts";

// This file implements `--metrics-secure` and `--metrics-require-rbac`. It is slow to load, so it is imported only for
// those flags.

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

const TEN_YEARS = 3650 * 86_400_000;

/** Creates a certificate and a key as PEM. They are kept only in this process's memory. */
export async function createSelfSignedIdentity(): Promise<{ cert: string; key: string }> {
  const algorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
  const keys = await webcrypto.subtle.generateKey(algorithm, true, ["sign", "verify"]);
  const names: x509.JsonGeneralName[] = [
    { type: "dns", value: "localhost" },
    { type: "ip", value: "127.0.0.1" },
  ];
  const certificate = await x509.X509CertificateGenerator.createSelfSigned({
    name: "CN=localhost",
    notAfter: new Date(Date.now() + TEN_YEARS),
    signingAlgorithm: algorithm,
    keys,
    extensions: [new x509.SubjectAlternativeNameExtension(names)],
  });
  const key = KeyObject.from(keys.privateKey).export({ type: "pkcs8", format: "pem" }) as string;
  return { cert: certificate.toString("pem"), key };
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
