import { type Document, equal } from "../json.ts";
import { badRequest, type StatusCause, forbiddenValue, invalidValue, requiredValue, tooLong } from "../status-error.ts";
import type { KindRules } from "./served.ts";

type StringMap = Record<string, string>;

const LARGEST = 1024 * 1024;
const BASE64 = /^[A-Za-z0-9+/]*={0,2}$/;
const KEY_RULE =
  "a valid config key must consist of alphanumeric characters, '-', '_' or '.' (e.g. 'key.name',  or 'KEY_NAME',  or 'key-name', regex used for validation is '[-._a-zA-Z0-9]+')";

const REQUIRED_KEYS: Map<unknown, string[]> = new Map([
  ["kubernetes.io/tls", ["tls.crt", "tls.key"]],
  ["kubernetes.io/ssh-auth", ["ssh-privatekey"]],
  ["kubernetes.io/dockercfg", [".dockercfg"]],
  ["kubernetes.io/dockerconfigjson", [".dockerconfigjson"]],
]);

/** How the server validates a ConfigMap. */
export const CONFIG_MAP_RULES: KindRules = {
  validate: (object, old) => [
    ...checkImmutable(object, old, ["data", "binaryData"]),
    ...checkKeys(object, "data"),
    ...checkKeys(object, "binaryData"),
    ...(countBytes(object.data, "utf8") + countBytes(object.binaryData, "base64") > LARGEST
      ? [tooLong("[]", LARGEST)]
      : []),
  ],
};

/** How the server validates a Secret, and merges its `stringData` into its `data`. */
export const SECRET_RULES: KindRules = {
  selectable: ["type"],
  normalize({ stringData, ...secret }) {
    const data = { ...(secret.data as StringMap) };
    if (Object.values(data).some((text) => text.length % 4 !== 0 || !BASE64.test(text))) {
      throw badRequest('Secret in version "v1" cannot be handled as a Secret: illegal base64 data');
    }
    for (const [key, text] of Object.entries((stringData ?? {}) as StringMap)) {
      data[key] = Buffer.from(text).toString("base64");
    }
    return { ...secret, data: stringData ? data : secret.data, type: secret.type ?? "Opaque" };
  },
  validate: (object, old) => [
    ...(old && old.type !== object.type ? [invalidValue("type", object.type, "field is immutable")] : []),
    ...checkImmutable(object, old, ["data"]),
    ...checkKeys(object, "data"),
    ...(countBytes(object.data, "base64") > LARGEST ? [tooLong("data", LARGEST)] : []),
    ...missingForType(object).map((field) => requiredValue(field)),
  ],
};

function missingForType({ type, data = {}, metadata }: Document): string[] {
  const absent = (keys: string[]): string[] =>
    keys.filter((key) => !Object.hasOwn(data as StringMap, key)).map((key) => `data[${key}]`);
  if (type === "kubernetes.io/basic-auth") {
    const fields = absent(["username", "password"]);
    return fields.length === 2 ? fields : [];
  }
  if (type === "kubernetes.io/service-account-token") {
    const key = "kubernetes.io/service-account.name";
    return metadata.annotations?.[key] ? [] : [`metadata.annotations[${key}]`];
  }
  return absent(REQUIRED_KEYS.get(type) ?? []);
}

function checkImmutable(object: Document, old: Document | undefined, fields: string[]): StatusCause[] {
  if (!old?.immutable) return [];
  return ["immutable", ...fields]
    .filter((field) => !equal(object[field], old[field]))
    .map((field) => forbiddenValue(field, "field is immutable when `immutable` is set"));
}

function checkKeys(object: Document, field: string): StatusCause[] {
  return Object.keys(object[field] ?? {})
    .filter((key) => !/^[-.\w]{1,253}$/.test(key) || key === "." || key.startsWith(".."))
    .map((key) => invalidValue(`${field}[${key}]`, key, KEY_RULE));
}

function countBytes(data: unknown, encoding: "utf8" | "base64"): number {
  return Object.values((data ?? {}) as StringMap).reduce((sum, text) => sum + Buffer.byteLength(text, encoding), 0);
}
