import { readFileSync, statSync, writeFileSync } from "node:fs";
import { gunzipSync, gzipSync } from "node:zlib";
import { truncate, stripControlCharacters, STATUS_LOG_LIMIT } from "../log.ts";
import { getParts, putParts } from "../secret-parts.ts";
import { listChanges, type PlanJson } from "./plan-json.ts";
import { listChangesSince, type FileChange, replayChanges, type FileSnapshot } from "./planned-files.ts";
import {
  type EncodedSecretData,
  decode,
  encode,
  type SecretParts,
  PLAN_LIMIT,
  hashPlan,
  type StepResult,
  StageError,
  secretNames,
} from "../protocol.ts";
import { findSensitiveInPlan } from "../redaction.ts";
import type { SecretClient } from "../secret-client.ts";
import type { Terraform } from "../terraform/terraform.ts";

/** All that an apply needs beside the commit and its inputs. It is stored as gzipped JSON. */
interface Archive {
  /** The plan file, in base64. */
  plan: string;
  files: FileChange[];
  /** The path of the checkout, if the plan holds absolute paths into it. */
  checkout?: string | undefined;
}

/** Stores the plan file together with the files that planning has made since `before`, and stores its redacted text. */
export async function savePlan(
  terraform: Terraform,
  secrets: SecretClient,
  pins: EncodedSecretData,
  before: FileSnapshot,
): Promise<Pick<StepResult, "planHash" | "review" | "log">> {
  const { context, planFile: file } = terraform;
  const { checkout, request, redact } = context;
  const names = secretNames(request.key);
  let size = 0;
  const count = (path: string, bytes: number): void => {
    size += bytes;
    if (size <= PLAN_LIMIT) return;
    throw new StageError(
      "plan",
      `The plan and the files that planning made take over ${PLAN_LIMIT / 2 ** 20} MiB, of which ${path} takes ${bytes} bytes. Split the claim, or build large files outside it.`,
    );
  };
  count("the plan file", statSync(file).size);
  const files = listChangesSince(before, checkout, count);

  const json = await terraform.readOutput("plan", "show", ["-json", file]);
  const plan: PlanJson = JSON.parse(json.slice(json.search(/^\{/m)));
  context.hide(findSensitiveInPlan(plan));
  const shown = stripControlCharacters(redact(await terraform.readOutput("plan", "show", [file], PLAN_LIMIT)));
  const made = files.filter(({ is }) => is === "file" || is === "link").length;
  const note = made > 0 ? `\n# Files made while planning, which the apply gets too: ${made}.` : "";
  const text = `${listChanges(plan, redact)}${note}\n\n${shown.trim()}`;
  if (Buffer.byteLength(text) > PLAN_LIMIT) {
    throw new StageError("plan", `The plan's text takes over ${PLAN_LIMIT / 2 ** 20} MiB. Split the claim.`);
  }

  const archive: Archive = {
    plan: readFileSync(file, "base64"),
    files,
    checkout: json.includes(checkout) ? checkout : undefined,
  };
  const data: EncodedSecretData = {
    archive: encode(await putParts(secrets, names.plan, gzipSync(JSON.stringify(archive)))),
    ...pins,
    inputs: encode(request.inputs),
  };
  await secrets.put(names.plan, data);
  const rest = `While this is the saved plan, \`kubactor describe ${request.claim} --review\` prints all of it.`;
  return {
    planHash: hashPlan(data),
    review: await putParts(secrets, names.review, gzipSync(text)),
    log: truncate(text, STATUS_LOG_LIMIT, rest),
  };
}

/** Reads the plan that the request names. Returns a function that restores its files, to be called after `init`. */
export async function loadPlan({ context, planFile }: Terraform, secrets: SecretClient): Promise<() => void> {
  const { request, checkout } = context;
  const name = secretNames(request.key).plan;
  const { data = {} } = (await secrets.get(name)) ?? {};
  const parts = hashPlan(data) === request.planHash ? decode<SecretParts>(data.archive) : undefined;
  const packed = parts && (await getParts(secrets, name, parts));
  if (hashPlan(data) !== request.planHash || (parts && !packed)) {
    throw new StageError("apply", "The saved plan is not the one that was reviewed. Plan again.");
  }
  const archive: Archive = packed ? JSON.parse(gunzipSync(packed).toString()) : { plan: data.plan ?? "", files: [] };
  if (archive.checkout && archive.checkout !== checkout) {
    throw new StageError(
      "apply",
      `The plan holds paths into ${archive.checkout}, but the runner now works in ${checkout}. Plan again.`,
    );
  }
  return () => {
    writeFileSync(planFile, archive.plan, { encoding: "base64", mode: 0o600 });
    replayChanges(archive.files, checkout);
  };
}
