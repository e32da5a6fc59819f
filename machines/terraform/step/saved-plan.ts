import { readFileSync, statSync, writeFileSync } from "node:fs";
import { gunzipSync, gzipSync } from "node:zlib";
import { bounded, plain, STATUS_LOG_LIMIT } from "./log.ts";
import { getParts, putParts } from "./parts.ts";
import { listChanges, type Plan } from "./plan-json.ts";
import { changesSince, type FileChange, replayChanges, type Snapshot } from "./planned-files.ts";
import {
  type Data,
  decode,
  encode,
  type Parts,
  PLAN_LIMIT,
  planHashOf,
  type Result,
  StageError,
  secretsOf,
} from "./protocol.ts";
import { sensitiveInPlan } from "./redaction.ts";
import type { Secrets } from "./secrets.ts";
import type { Terraform } from "./terraform.ts";

/** All that an apply needs beside the commit and its inputs. It is stored as gzipped JSON. */
interface Archive {
  /** The plan file, in base64. */
  plan: string;
  files: FileChange[];
  /** The checkout, if the plan holds paths into it. */
  checkout?: string | undefined;
}

/** Stores the plan file with the files that planning has made since `before`, and apart from those its redacted text. */
export async function savePlan(
  terraform: Terraform,
  secrets: Secrets,
  pins: Data,
  before: Snapshot,
): Promise<Pick<Result, "planHash" | "review" | "log">> {
  const { workshop, planFile: file } = terraform;
  const { checkout, order, redact } = workshop;
  const names = secretsOf(order.key);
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
  const files = changesSince(before, checkout, count);

  const json = await terraform.print("plan", "show", ["-json", file]);
  const plan: Plan = JSON.parse(json.slice(json.search(/^\{/m)));
  workshop.hide(sensitiveInPlan(plan));
  const shown = plain(redact(await terraform.print("plan", "show", [file], PLAN_LIMIT)));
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
  const data: Data = {
    archive: encode(await putParts(secrets, names.plan, gzipSync(JSON.stringify(archive)))),
    ...pins,
    inputs: encode(order.inputs),
  };
  await secrets.put(names.plan, data);
  const rest = `While this is the saved plan, \`kubactor describe ${order.claim} --review\` prints all of it.`;
  return {
    planHash: planHashOf(data),
    review: await putParts(secrets, names.review, gzipSync(text)),
    log: bounded(text, STATUS_LOG_LIMIT, rest),
  };
}

/** Reads the plan that the order names. Returns the function that puts its files in place, once `init` has run. */
export async function loadPlan({ workshop, planFile }: Terraform, secrets: Secrets): Promise<() => void> {
  const { order, checkout } = workshop;
  const name = secretsOf(order.key).plan;
  const { data = {} } = (await secrets.get(name)) ?? {};
  const parts = planHashOf(data) === order.planHash ? decode<Parts>(data.archive) : undefined;
  const packed = parts && (await getParts(secrets, name, parts));
  if (planHashOf(data) !== order.planHash || (parts && !packed)) {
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
