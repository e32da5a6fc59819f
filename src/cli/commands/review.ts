import { type Review, listReviews } from "../../core/outline/pins.ts";
import { statusOf } from "../../core/step/observe.ts";
import { readReview } from "../../remote/review.ts";
import { isRecord } from "../../resource/object.ts";
import { StoredReview } from "../../resource/review.ts";
import { type ConnectionFlags, resolveTarget } from "../target.ts";
import { print } from "../terminal.ts";

const MAX_DEPTH = 8;

/**
 * `kubactor describe --review`: prints in full each text that a person should read before sending a command, such as a
 * plan.
 */
export async function review(target: string, flags: ConnectionFlags): Promise<void> {
  const { resources, name } = await resolveTarget(target, flags);
  const [object, outline] = await Promise.all([resources.read(name), resources.outline()]);
  const { machine: _checkpoint, ...status } = statusOf(object);
  // A reviewer may not be allowed to read the CRD, which holds the chart. A reference to a stored text can still be
  // recognised in status.
  const reviews = outline ? listReviews(outline.commands, object as object) : findStoredReviews(status, ["status"]);
  if (reviews.length === 0) {
    throw new Error(
      outline
        ? `${resources.nameOf(name)} has nothing to review now. \`kubactor describe\` without --review tells what it waits for.`
        : `The status of ${resources.nameOf(name)} names no stored text, and its chart, which says where else to look, cannot be read from the CRD. Ask for the right to get the CRD.`,
    );
  }
  for (const { label, stored, text = "" } of reviews) {
    const whole = stored ? await readReview(resources.client, stored) : text;
    if (reviews.length > 1) print(`== ${label} ==`);
    print(whole.trimEnd());
  }
}

function findStoredReviews(value: unknown, path: string[]): Review[] {
  if (!isRecord(value) || path.length > MAX_DEPTH) return [];
  if (StoredReview.safeParse(value).success) return [{ label: path.join("."), stored: value, text: undefined }];
  return Object.entries(value).flatMap(([key, member]) => findStoredReviews(member, [...path, key]));
}
