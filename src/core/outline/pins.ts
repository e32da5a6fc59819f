import { isRecord } from "../../resource/object.ts";
import type { OutlineCommand } from "./format.ts";

// The visualizer's page uses this too. A schema may come from an annotation, so nothing in it is taken on trust.

/** A field of a command's data that is filled from the object, and not by hand. */
export interface Pin {
  /** Where its value goes in the data. Empty if it is all of that. */
  path: string[];
  label: string;
  /** Where its value is in the object, such as `status.plan.hash`. */
  place: string;
  /** The places of the text that the value stands for, the best first. */
  reviews: string[];
}

/** What there is to read about a pinned value. At least one of `stored` and `text` is there. */
export interface Review {
  label: string;
  /** A reference to a text that is stored apart from the object, if no text in the object comes before it. */
  stored: Record<string, unknown> | undefined;
  /** A text in the object itself. Beside `stored`, it is only an excerpt. */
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

/** What is at a place such as `status.plans.0.log`. */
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

/** The texts to read before sending these commands: those of their pinned fields that have a value, each once. */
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
