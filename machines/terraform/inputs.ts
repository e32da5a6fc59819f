import { ApiError, type Kube, Secret } from "kubactor";
import type { Claim } from "./resource.ts";
import type { Inputs, Source } from "./step/protocol.ts";

/** A claim cannot be run as it is. `reason` is for `status.reason`. */
export class InputError extends Error {
  readonly reason: string;

  constructor(reason: string, message: string) {
    super(message);
    this.reason = reason;
  }
}

export const REASONS = {
  clone: "Failed to Clone Git Repository",
  pull: "Failed to Pull Git Repository",
  checkout: "Failed to Checkout Git Branch",
  revert: "Failed to Revert Commit",
  tool: "Failed to Download Terraform",
  init: "Failed to Initialize Terraform",
  state: "Failed to Recover Terraform State",
  plan: "Failed to Plan Terraform",
  apply: "Failed to Apply Terraform",
  destroy: "Failed to Destroy Terraform",
  noSecret: "Credential secret doesn't exist",
  getSecret: "Failed to get Secret",
  noToken: "Invalid Secret (token)",
  variables: "Invalid Variables",
} as const;

/** The inputs are kept in a Secret, beside a plan. */
const VARIABLES_LIMIT = 256 * 1024;
/** Linux allows one argument 128 KiB. */
const ARGUMENT_LIMIT = 64 * 1024;
const OBJECT_NAME = /^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$/;

/** Checks a claim's spec and reads its Secrets. Throws an `InputError` that names the field, and never a value. */
export async function inputsOf(claim: Claim, kube: Kube): Promise<Inputs> {
  const { branch, version } = claim.spec;
  if (branch && /[\p{Cc} ~^:?*[\\]|\.\.|@\{|^[-/.]|[/.]$/u.test(branch)) {
    throw new InputError(REASONS.checkout, "spec.branch is not a valid name for a branch.");
  }
  const inputs = {
    ...(await sourceOf(claim, kube)),
    branch: branch || undefined,
    version,
    ...(await variablesOf(claim, kube)),
  };
  if (JSON.stringify(inputs).length > VARIABLES_LIMIT) {
    throw new InputError(REASONS.variables, `The variables take more than ${VARIABLES_LIMIT / 1024} KiB.`);
  }
  return inputs;
}

export async function sourceOf({ spec }: Claim, kube: Kube): Promise<Source> {
  const url = checkedUrl(spec.url, "spec.url");
  if (spec.type !== "private") return { url };
  const token = (await dataOf(kube, spec.secret, REASONS.noSecret, "spec.secret")).token?.trim();
  if (!token || /\p{Cc}/u.test(token)) {
    throw new InputError(REASONS.noToken, `The Secret ${spec.secret} needs the key token, with one line.`);
  }
  return { url, token };
}

export function checkedUrl(text: string, field: string): string {
  const url = /^https?:\/\/\S+$/i.test(text) && text.length <= 2048 && URL.canParse(text) ? new URL(text) : undefined;
  if (!url) throw new InputError(REASONS.clone, `${field} must be an http:// or https:// URL.`);
  if (url.username || url.password || url.search || url.hash) {
    throw new InputError(
      REASONS.clone,
      `${field} must have no user, password or query. Put a token into a Secret, and set type: private.`,
    );
  }
  return url.href;
}

export async function variablesOf({ spec }: Claim, kube: Kube): Promise<Pick<Inputs, "variables" | "secretVariables">> {
  const secrets = await Promise.all(
    (spec.variableSecrets ?? []).map((name) => dataOf(kube, name, REASONS.variables, "spec.variableSecrets")),
  );
  return { variables: plainVariablesOf(spec), secretVariables: Object.assign({}, ...secrets) };
}

export function plainVariablesOf({
  variable = "",
  variables = {},
}: Pick<Claim["spec"], "variable" | "variables">): Record<string, string> {
  const listed = variable
    .split(",")
    .map((entry) => entry.trim())
    .filter(Boolean)
    .map((entry, index): [string, string, string] => {
      const [name = "", ...value] = entry.split("=");
      return [value.length > 0 ? name.trim() : "", value.join("="), `Entry ${index + 1} of spec.variable`];
    });
  const all = [
    ...listed,
    ...Object.entries(variables).map(([name, value]) => [name, value, "An entry of spec.variables"] as const),
  ];
  for (const [name, value, where] of all) {
    if (!/^[A-Za-z_][\w-]{0,255}$/.test(name)) {
      throw new InputError(
        REASONS.variables,
        `${where} is not name=value. A value with a comma goes into spec.variables.`,
      );
    }
    if (value.includes("\0") || Buffer.byteLength(value) > ARGUMENT_LIMIT) {
      throw new InputError(
        REASONS.variables,
        `The variable ${name} holds a null character, or over ${ARGUMENT_LIMIT / 1024} KiB.`,
      );
    }
  }
  return Object.fromEntries(all.map(([name, value]) => [name, value]));
}

async function dataOf(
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
