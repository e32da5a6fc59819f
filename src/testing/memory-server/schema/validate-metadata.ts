import type { Metadata } from "../../../resource/object.ts";
import { type StatusCause, forbiddenValue, invalidValue, requiredValue, tooLong } from "../status-error.ts";
import type { ServedKind } from "../kinds/served.ts";

interface NameFormat {
  pattern: RegExp;
  longest: number;
  rule: string;
}

function defineFormat(source: string, longest: number, rule: string, examples: string[]): NameFormat {
  const shown = examples.map((example) => `'${example}', `).join(" or ");
  return {
    pattern: new RegExp(`^${source}$`),
    longest,
    rule: `${rule} (e.g. ${shown}regex used for validation is '${source}')`,
  };
}

const LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
const WORD = "([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]";
const ENDS = "and must start and end with an alphanumeric character";

const SUBDOMAIN = defineFormat(
  `${LABEL}(\\.${LABEL})*`,
  253,
  `a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.', ${ENDS}`,
  ["example.com"],
);
const NAMES: Record<NonNullable<ServedKind["names"]>, NameFormat> = {
  label: defineFormat(
    LABEL,
    63,
    `a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-', ${ENDS}`,
    ["my-name", "123-abc"],
  ),
  rfc1035: defineFormat(
    "[a-z]([-a-z0-9]*[a-z0-9])?",
    63,
    "a DNS-1035 label must consist of lower case alphanumeric characters or '-', start with an alphabetic character, and end with an alphanumeric character",
    ["my-name", "abc-123"],
  ),
  segment: { pattern: /^(?!\.\.?$)[^/%]*$/, longest: Infinity, rule: "may not be '.' or '..', or contain '/' or '%'" },
};
const NAME_PART = defineFormat(WORD, 63, `must consist of alphanumeric characters, '-', '_' or '.', ${ENDS}`, [
  "MyName",
  "my.name",
  "123-abc",
]);
const LABEL_VALUE = defineFormat(
  `(${WORD})?`,
  63,
  `a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or '.', ${ENDS}`,
  ["MyValue", "my_value", "12345"],
);

const ANNOTATIONS_LIMIT = 256 * 1024;
const STANDARD_FINALIZERS = ["kubernetes", "orphan", "foregroundDeletion"];

function checkFormat(text: string, { pattern, longest, rule }: NameFormat): string[] {
  const faults = text.length > longest ? [`must be no more than ${longest} characters`] : [];
  return pattern.test(text) ? faults : [...faults, rule];
}

function checkQualifiedName(key: string): string[] {
  const slash = key.indexOf("/");
  const prefix = slash < 0 ? [] : checkFormat(key.slice(0, slash), SUBDOMAIN).map((fault) => `prefix part ${fault}`);
  return [...prefix, ...checkFormat(key.slice(slash + 1), NAME_PART).map((fault) => `name part ${fault}`)];
}

/** Checks an object's metadata as the real server does. Values that `old` already had are not checked again. */
export function validateMetadata(
  kind: Pick<ServedKind, "names" | "custom">,
  metadata: Metadata,
  old: Metadata | undefined,
): StatusCause[] {
  const { name, labels, annotations, finalizers, ownerReferences } = metadata;
  const causes: StatusCause[] = old ? validateChange(metadata, old) : [];
  const report = (field: string, value: string, faults: string[]): void => {
    for (const fault of faults) causes.push(invalidValue(`metadata.${field}`, value, fault));
  };
  if (!name) causes.push(requiredValue("metadata.name", "name or generateName is required"));
  else if (!old) report("name", name, checkFormat(name, kind.names ? NAMES[kind.names] : SUBDOMAIN));

  for (const [key, value] of Object.entries(labels ?? {})) {
    if (old?.labels?.[key] === value) continue;
    report("labels", key, checkQualifiedName(key));
    report("labels", value, checkFormat(value, LABEL_VALUE));
  }
  let size = 0;
  for (const [key, value] of Object.entries(annotations ?? {})) {
    if (old?.annotations?.[key] !== value) report("annotations", key, checkQualifiedName(key.toLowerCase()));
    size += key.length + Buffer.byteLength(value);
  }
  if (size > ANNOTATIONS_LIMIT) causes.push(tooLong("metadata.annotations", ANNOTATIONS_LIMIT));

  finalizers?.forEach((finalizer, index) => {
    if (old?.finalizers?.includes(finalizer)) return;
    report("finalizers", finalizer, checkQualifiedName(finalizer));
    if (!kind.custom && !finalizer.includes("/") && !STANDARD_FINALIZERS.includes(finalizer)) {
      report(`finalizers[${index}]`, finalizer, [
        "name is neither a standard finalizer name nor is it fully qualified",
      ]);
    }
  });
  return ownerReferences ? [...causes, ...validateOwners(ownerReferences)] : causes;
}

function validateOwners(owners: NonNullable<Metadata["ownerReferences"]>): StatusCause[] {
  const field = "metadata.ownerReferences";
  const causes = owners.flatMap((owner) =>
    (["apiVersion", "kind", "name", "uid"] as const)
      .filter((key) => !owner[key])
      .map((key) => invalidValue(`${field}.${key}`, "", `${key === "apiVersion" ? "version" : key} must not be empty`)),
  );
  const [first, second] = owners.filter(({ controller }) => controller).map(({ kind, name }) => `${kind}/${name}`);
  if (!second) return causes;
  const why = `Only one reference can have Controller set to true. Found "true" in references for ${first} and ${second}`;
  return [...causes, invalidValue(field, owners, why)];
}

function validateChange(metadata: Metadata, old: Metadata): StatusCause[] {
  const causes = (["uid", "deletionTimestamp", "deletionGracePeriodSeconds"] as const)
    .filter((field) => metadata[field] !== old[field])
    .map((field) => invalidValue(`metadata.${field}`, metadata[field], "field is immutable"));
  const added = old.deletionTimestamp && metadata.finalizers?.filter((name) => !old.finalizers?.includes(name));
  if (!added || added.length === 0) return causes;
  const names = added.sort().map((name) => `"${name}"`);
  const why = `no new finalizers can be added if the object is being deleted, found new finalizers []string{${names.join(", ")}}`;
  return [forbiddenValue("metadata.finalizers", why), ...causes];
}
