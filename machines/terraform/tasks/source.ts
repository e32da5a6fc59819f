import { ApiError, type Kube, Secret } from "kubactor";
import { InputError, REASONS } from "./input-error.ts";
import type { Claim } from "../resource.ts";
import type { GitSource } from "../step/protocol.ts";

export const OBJECT_NAME: RegExp = /^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$/;
/** The forms of an SSH URL. No user, host or path may begin with a hyphen, since `ssh` or Git would read an option. */
const SSH_URLS = [
  /^ssh:\/\/(\w[\w.-]*@)?(\w[\w.-]*|\[[\da-f:]+\])(:\d{1,5})?\/[\w~][\w.~%+@/-]*$/i,
  /^\w[\w.-]*@\w[\w.-]*:\/?[\w~][\w.~%+@/-]*$/,
];

/** Checks a claim's repository URL, and reads the credentials for it from the claim's Secret. */
export async function readSource({ spec }: Claim, kube: Kube): Promise<GitSource> {
  const isSsh = spec.url.length <= 2048 && SSH_URLS.some((form) => form.test(spec.url));
  const url = isSsh ? spec.url : checkHttpUrl(spec.url, "spec.url");
  if (spec.type !== "private") {
    if (!isSsh) return { url };
    throw new InputError(
      REASONS.clone,
      "spec.url is an SSH URL, which needs a key. Set type: private, and name a Secret with ssh-privatekey and known_hosts.",
    );
  }
  const data = await readSecret(kube, spec.secret, REASONS.noSecret, "spec.secret");
  if (isSsh) {
    // OpenSSH refuses a key with Windows line endings, or with no newline after its last line.
    const [privateKey, knownHosts] = [data["ssh-privatekey"], data.known_hosts].map((text) =>
      text?.trim() ? `${text.trim().replaceAll("\r\n", "\n")}\n` : undefined,
    );
    if (privateKey && knownHosts) return { url, ssh: { privateKey, knownHosts } };
    throw new InputError(
      REASONS.noToken,
      `The Secret ${spec.secret} needs the keys ssh-privatekey and known_hosts, since spec.url is an SSH URL.`,
    );
  }
  const token = data.token?.trim();
  if (!token || /\p{Cc}/u.test(token)) {
    throw new InputError(REASONS.noToken, `The Secret ${spec.secret} needs the key token, with one line.`);
  }
  return { url, token };
}

export function checkHttpUrl(text: string, field: string): string {
  const url = /^https?:\/\/\S+$/i.test(text) && text.length <= 2048 && URL.canParse(text) ? new URL(text) : undefined;
  if (!url) {
    throw new InputError(
      REASONS.clone,
      `${field} must be an http://, https:// or ssh:// URL, or have the form git@host:path.`,
    );
  }
  if (url.username || url.password || url.search || url.hash) {
    throw new InputError(
      REASONS.clone,
      `${field} must have no user, password or query. Put a token into a Secret, and set type: private.`,
    );
  }
  return url.href;
}

/** Reads and decodes a Secret in the claim's namespace. `field` is the field of the spec that names it, for errors. */
export async function readSecret(
  kube: Kube,
  name: string | undefined,
  reason: string,
  field: string,
): Promise<Record<string, string>> {
  if (!name || !OBJECT_NAME.test(name)) {
    throw new InputError(reason, `${field} must name a Secret in the claim's namespace.`);
  }
  const secret = await kube.get(Secret, name).catch((error: unknown) => {
    throw error instanceof ApiError && error.status === 403 ? new InputError(REASONS.getSecret, error.message) : error;
  });
  if (!secret) throw new InputError(reason, `The Secret ${name} of ${field} does not exist in the claim's namespace.`);
  return Object.fromEntries(
    Object.entries(secret.data ?? {}).map(([key, value]) => [key, Buffer.from(value, "base64").toString()]),
  );
}
