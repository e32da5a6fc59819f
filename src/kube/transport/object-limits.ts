import { parseJson } from "../../resource/formats/json-text.ts";
import { isRecord, type KubeObject, OVERSIZED_ANNOTATION } from "../../resource/object.ts";

// The API server stores any object of up to 1.5 MB. One that consists of `[{},{},…]` takes tens of megabytes once
// parsed, and one that is nested thousands deep overflows the stack. So an object's text is measured before it is
// parsed, and such parts are left out.

/** The most JSON values, and levels of nesting, that are parsed of one object. The largest real CRDs have a quarter of that. */
const LIMITS = { values: 100_000, depth: 256 } as const;

/** One `"key": value` in the text of an object. */
interface JsonMember {
  key: string;
  start: number;
  end: number;
  values: number;
  depth: number;
}

/** Parses one object. If it is over a limit, its largest parts are left out, and an annotation says which. */
export function parseLimitedObject(text: string): unknown {
  if (isSurelySmall(text) || !text.startsWith("{")) return parseJson(text);
  // The runtime needs the rest of the metadata and the status to report the problem, so their members are judged one by
  // one.
  const groups = listMembers(text, 0).map((member) => {
    const open = text.indexOf(":", member.start) + 1;
    const isDivided = (member.key === "metadata" || member.key === "status") && text[open] === "{";
    return { member, inner: isDivided ? listMembers(text, open) : undefined };
  });
  const dropped = chooseDropped(groups.flatMap(({ member, inner }) => inner ?? member));
  if (dropped.size === 0) return parseJson(text);

  const keptText = (member: JsonMember): string[] =>
    dropped.has(member) ? [] : [text.slice(member.start, member.end)];
  const kept = groups.flatMap(({ member, inner }) =>
    inner ? `"${member.key}":{${inner.flatMap(keptText).join()}}` : keptText(member),
  );
  const object = parseJson(`{${kept.join()}}`) as Partial<KubeObject>;
  // Dropping the managed fields loses nothing that a controller needs, so it is not reported.
  const worst = [...dropped].findLast(({ key }) => key !== "managedFields");
  if (!worst || !isRecord(object.metadata)) return object;
  const parent = groups.find(({ inner }) => inner?.includes(worst))?.member.key;
  const fault = describeFault([parent, worst.key.slice(0, 64)].filter(Boolean).join("."), worst);
  object.metadata.annotations = { ...object.metadata.annotations, [OVERSIZED_ANNOTATION]: fault };
  return object;
}

/** Parses one line of a watch. */
export function parseWatchEvent(line: string): unknown {
  const member = isSurelySmall(line) ? undefined : listMembers(line, 0).find(({ key }) => key === "object");
  if (!member) return parseJson(line);
  const start = line.indexOf(":", member.start) + 1;
  const event = parseJson(`${line.slice(0, start)}null${line.slice(member.end)}`) as object;
  return { ...event, object: parseLimitedObject(line.slice(start, member.end)) };
}

/** Parses the request to a validating webhook. Its object and its old object each have the limits of one object. */
export function parseAdmissionReview(text: string): unknown {
  const request = isSurelySmall(text) ? undefined : listMembers(text, 0).find(({ key }) => key === "request");
  if (!request) return parseLimitedObject(text);
  const members = listMembers(text, text.indexOf("{", request.start)).map(({ key, start, end }) => [
    key,
    parseLimitedObject(text.slice(text.indexOf(":", start) + 1, end)),
  ]);
  return { request: Object.fromEntries(members) };
}

/** Parses a list item by item as it arrives, so that a page of large objects is never in memory as one text. */
export async function parseList(chunks: AsyncIterable<string>): Promise<unknown> {
  const items: unknown[] = [];
  let [envelope, item] = ["", ""];
  let [depth, isInString, isEscaped, isInItems] = [0, false, false, false];
  for await (const chunk of chunks) {
    let from = 0;
    for (let at = 0; at < chunk.length; at++) {
      const character = chunk[at];
      if (isEscaped) isEscaped = false;
      else if (character === '"') isInString = !isInString;
      else if (isInString) isEscaped = character === "\\";
      else if (character === "{" || character === "[") {
        if (++depth === 2) isInItems = character === "[";
        if (depth !== 3 || !isInItems) continue;
        envelope += `${chunk.slice(from, at)}0`;
        from = at;
      } else if ((character === "}" || character === "]") && --depth === 2 && isInItems) {
        items.push(parseLimitedObject(item + chunk.slice(from, at + 1)));
        [item, from] = ["", at + 1];
      }
    }
    if (depth > 2 && isInItems) item += chunk.slice(from);
    else envelope += chunk.slice(from);
  }
  return { ...(JSON.parse(envelope) as object), items };
}

/**
 * A quick test that spares nearly all objects from being measured. A value takes at least two characters, and each
 * level of nesting needs a bracket.
 */
function isSurelySmall(text: string): boolean {
  if (text.length > 2 * LIMITS.values) return false;
  let brackets = 0;
  for (const bracket of "{[") {
    for (let at = text.indexOf(bracket); at >= 0; at = text.indexOf(bracket, at + 1)) {
      if (++brackets > LIMITS.depth) return false;
    }
  }
  return true;
}

/** Measures the members of the object whose brace is at `open`. */
function listMembers(text: string, open: number): JsonMember[] {
  const members: JsonMember[] = [];
  let member: JsonMember | undefined;
  for (let at = open + 1, depth = 0; at < text.length && depth >= 0; at++) {
    const character = text[at];
    if (character === '"') {
      const start = at;
      for (at++; at < text.length && text[at] !== '"'; at++) if (text[at] === "\\") at++;
      member ??= { key: text.slice(start + 1, at), start, end: at, values: 1, depth: 0 };
    } else if (character === "}" || character === "]") depth--;
    if (!member) continue;
    if (character === "{" || character === "[") {
      member.depth = Math.max(member.depth, ++depth);
      if (text[at + 1] !== "}" && text[at + 1] !== "]") member.values++;
    } else if (depth < 0 || (depth === 0 && character === ",")) {
      members.push({ ...member, end: at });
      member = undefined;
    } else if (character === ",") member.values++;
  }
  return members;
}

/** Keeps the smallest parts that fit. Returns the others, the largest last. */
function chooseDropped(parts: readonly JsonMember[]): Set<JsonMember> {
  const dropped = new Set<JsonMember>();
  let values = 0;
  const rank = ({ key, values: size }: JsonMember): number =>
    key === "managedFields" ? Number.MAX_SAFE_INTEGER : size;
  for (const part of parts.toSorted((a, b) => rank(a) - rank(b))) {
    if (part.depth > LIMITS.depth || values + part.values > LIMITS.values) dropped.add(part);
    else values += part.values;
  }
  return dropped;
}

function describeFault(field: string, { values, depth }: JsonMember): string {
  const count = (number: number): string => number.toLocaleString("en");
  return depth > LIMITS.depth
    ? `${field} is nested ${count(depth)} levels deep, and the limit is ${LIMITS.depth}. Make it flatter.`
    : `${field} holds ${count(values)} values, and the limit for a whole object is ${count(LIMITS.values)}. Make it smaller.`;
}
