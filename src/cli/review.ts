import { type Review, listReviews } from "../core/outline/pins.ts";
import { statusOf } from "../core/step/observe.ts";
import { readReview } from "../remote/review.ts";
import { isRecord } from "../resource/object.ts";
import { StoredReview } from "../resource/review.ts";
import { type ConnectionFlags, targetOf } from "./target.ts";
import { print } from "./terminal.ts";

const DEEPEST = 8;

/** `describe --review`: prints the whole of each text that a resource's commands ask a person to read. */
export async function review(target: string, flags: ConnectionFlags): Promise<void> {
  const { scope, name } = await targetOf(target, flags);
  const [object, outline] = await Promise.all([scope.read(name), scope.outline()]);
  const { machine: _checkpoint, ...status } = statusOf(object);
  // A reviewer may not be allowed to read the CRD, and a stored text can be recognised without its chart.
  const reviews = outline ? listReviews(outline.commands, object as object) : storedIn(status, ["status"]);
  if (reviews.length === 0) {
    throw new Error(
      outline
        ? `${scope.nameOf(name)} has nothing to review now. \`kubactor describe\` without --review tells what it waits for.`
        : `${scope.nameOf(name)} names no stored text, and no chart can be read from its CRD to tell where else to look. Ask for the right to get the CRD.`,
    );
  }
  for (const { label, stored, text = "" } of reviews) {
    const whole = stored ? await readReview(scope.client, stored) : text;
    if (reviews.length > 1) print(`== ${label} ==`);
    print(whole.trimEnd());
  }
}

function storedIn(value: unknown, path: string[]): Review[] {
  if (!isRecord(value) || path.length > DEEPEST) return [];
  if (StoredReview.safeParse(value).success) return [{ label: path.join("."), stored: value, text: undefined }];
  return Object.entries(value).flatMap(([key, member]) => storedIn(member, [...path, key]));
}
