import { isRecord } from "../../resource/object.ts";
import type { OutlineCommand } from "./format.ts";

// The visualizer's page imports this file too. A schema may come from an annotation, so every part of it is checked.

/** A field of a command's data that tools fill in from the object, such as the hash of the plan that is approved. */
export interface Pin {
  /** Where the value goes in the command's data. Empty if the value is the whole data. */
  path: string[];
  label: string;
  /** Where the value is found in the object, such as `status.plan.hash`. */
  place: string;
  /** Where the object has the text that the value stands for, in order of preference. */
  reviews: string[];
}

/** The text to read before approving a pinned value. At least one of `stored` and `text` is present. */
export interface Review {
  label: string;
  /** A reference to a text that `storeReview` stored. Absent if a text in the object itself is preferred to it. */
  stored: Record<string, unknown> | undefined;
  /** A text in the object itself. If `stored` is present too, this is only an excerpt. */
  text: string | undefined;
}

type PinSource = { spec?: unknown; status?: unknown };

/** The pinned fields of a JSON schema. */
export function findPins(schema: unknown, path: string[] = []): Pin[] {
  if (!isRecord(schema)) return [];
  if (schema.type === "object" && isRecord(schema.properties)) {
    return Object.entries(schema.properties).flatMap(([key, inner]) => findPins(inner, [...path, key]));
  }
  const { pin: place, review, title } = schema;
  if (typeof place !== "string") return [];
  const label = typeof title === "string" ? title : path.join(".") || "data";
  return [{ path, label, place, reviews: [review].flat().filter((one) => typeof one === "string") }];
}

/** The value at a place such as `status.plans.0.log`. */
export function valueAt({ spec, status }: PinSource, place: string): unknown {
  return valueAtPath({ spec, status }, place.split("."));
}

export function valueAtPath(root: unknown, path: readonly string[]): unknown {
  return path.reduce(
    (value: unknown, key) =>
      typeof value === "object" && value !== null && Object.hasOwn(value, key) ? Reflect.get(value, key) : undefined,
    root,
  );
}

/** Lists the texts to read before sending these commands: one for each distinct pinned field that has a value. */
export function listReviews(commands: readonly OutlineCommand[], object: PinSource): Review[] {
  const pins = commands.flatMap(({ data }) => findPins(data?.schema));
  const distinct = new Map(pins.map((pin) => [JSON.stringify([pin.place, pin.reviews]), pin]));
  return [...distinct.values()].flatMap(({ label, place, reviews }) => {
    const found = reviews.map((one) => valueAt(object, one)).filter((one) => typeof one === "string" || isRecord(one));
    if (valueAt(object, place) === undefined || found.length === 0) return [];
    const [first] = found;
    return { label, stored: isRecord(first) ? first : undefined, text: found.find((one) => typeof one === "string") };
  });
}
