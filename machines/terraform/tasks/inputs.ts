import { posix } from "node:path";
import type { Kube } from "kubactor";
import { InputError, REASONS } from "./input-error.ts";
import type { Claim } from "../resource.ts";
import { OBJECT_NAME, readSecret, readSource } from "./source.ts";
import type { ClaimInputs } from "../step/protocol.ts";

/** The inputs must fit into one Secret together with the other data of a saved plan. */
const VARIABLES_LIMIT = 256 * 1024;
/** Each variable becomes one command-line argument, which Linux limits to 128 KiB. */
const ARGUMENT_LIMIT = 64 * 1024;

/** Checks a claim's spec and reads its Secrets. Throws an `InputError` that names the field, and never a value. */
export async function readInputs(claim: Claim, kube: Kube): Promise<ClaimInputs> {
  const { spec } = claim;
  const { branch, version, workspace, outputsSecret, backendConfig } = spec;
  if (branch && /[\p{Cc} ~^:?*[\\]|\.\.|@\{|^[-/.]|[/.]$/u.test(branch)) {
    throw new InputError(REASONS.checkout, "spec.branch is not a valid name for a branch, a tag or a commit.");
  }
  if (workspace && !/^[A-Za-z0-9][\w.-]{0,62}$/.test(workspace)) {
    throw new InputError(
      REASONS.init,
      "spec.workspace must be up to 63 letters, digits, dots, hyphens and underscores.",
    );
  }
  if (outputsSecret && !OBJECT_NAME.test(outputsSecret)) {
    throw new InputError(REASONS.variables, "spec.outputsSecret is not a valid name for a Secret.");
  }
  const path = checkPath(".", spec.path || ".", "spec.path");
  const checkFiles = (field: "varFiles" | "backendConfigFiles"): string[] | undefined =>
    spec[field]?.map((name) => checkPath(path, name, `An entry of spec.${field}`));
  const readValues = async (field: "variableSecrets" | "backendConfigSecrets", reason: string): Promise<Values> => {
    const secrets = (spec[field] ?? []).map((name) => readSecret(kube, name, reason, `spec.${field}`));
    return Object.assign({}, ...(await Promise.all(secrets)));
  };
  const inputs: ClaimInputs = {
    ...(await readSource(claim, kube)),
    branch: branch || undefined,
    submodules: spec.submodules !== false,
    path: path === "." ? undefined : path,
    workspace: workspace && workspace !== "default" ? workspace : undefined,
    version,
    varFiles: checkFiles("varFiles"),
    variables: parsePlainVariables(spec),
    secretVariables: await readValues("variableSecrets", REASONS.variables),
    backendConfigFiles: checkFiles("backendConfigFiles"),
    backendConfig,
    secretBackendConfig: await readValues("backendConfigSecrets", REASONS.init),
    outputsSecretName: outputsSecret || undefined,
  };
  if (Buffer.byteLength(JSON.stringify(inputs)) > VARIABLES_LIMIT) {
    throw new InputError(
      REASONS.variables,
      `The variables and backend settings take more than ${VARIABLES_LIMIT / 1024} KiB.`,
    );
  }
  return inputs;
}

type Values = Record<string, string>;

/**
 * Normalizes a path that is relative to the folder `from`, and throws if it leaves the repository. Symbolic links are
 * checked later by the step, which has the files.
 */
function checkPath(from: string, path: string, what: string): string {
  const names = posix.join(from, path).split("/");
  const isValid = path !== "" && path.length <= 1024 && !/^\/|[\p{Cc}\\]/u.test(path);
  if (isValid && !names.includes("..") && !names.includes(".git")) return posix.normalize(path).replace(/\/$/, "");
  throw new InputError(
    REASONS.init,
    `${what} must be a relative path that stays inside the repository, with / between its parts.`,
  );
}

/** Merges and checks `spec.variable` and `spec.variables`, the variables that do not come from Secrets. */
export function parsePlainVariables({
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
