import { shorten } from "../../../resource/errors.ts";
import { type Finding, type Group, SECTIONS, type Section, toExitCode } from "./report.ts";

const LIMITS = { findings: 10, names: 5, message: 600 } as const;

const GROUP_TITLES: Record<Group, string> = {
  unreadable: "Checkpoints that could not be read",
  "invalid-spec": "Specs that do not fit",
  stalled: "Would stall",
  unserved: "Would stop being served",
  lost: "Would be lost",
  refused: "The API server would refuse",
  "missing-rights": "Rights that the account lacks",
  transitions: "Would move or start tasks at once",
  edited: "Would be changed",
  started: "Would be served for the first time",
  migrated: "Checkpoints that would be migrated",
  "no-rollback": "Could not be rolled back afterwards",
  schema: "Changes of the CRD",
  finalizers: "Finalizers",
  waiting: "Edits, commands, deadlines and deletions that are waiting",
  restart: "Work that any restart begins",
  paused: "Paused",
  "stalled-already": "Stalled already",
  unchanged: "Unchanged",
  "not-read": "Could not be read",
  "not-checked": "Left out",
};

export function formatJson(findings: readonly Finding[], objectCount: number): string {
  const counted = findings.map(({ objects, ...finding }) => ({ ...finding, count: objects.length, objects }));
  return JSON.stringify({ exitCode: toExitCode(findings), objectCount, findings: counted }, undefined, 2);
}

/** `subject` is what the preview is of. Long lists are cut. */
export function formatText(findings: readonly Finding[], objectCount: number, subject: "release" | "edit"): string {
  const titles: Record<Section, string> = {
    problem: "PROBLEMS",
    release: `CAUSED BY THIS ${subject.toUpperCase()}`,
    regardless: `WITH OR WITHOUT THIS ${subject.toUpperCase()}`,
    unchecked: "NOT CHECKED",
  };
  const sections = (Object.keys(SECTIONS) as Section[]).flatMap((section) => {
    const lines = SECTIONS[section].flatMap((group) => formatGroup(findings.filter((one) => one.group === group)));
    return lines.length > 0 ? [[titles[section], ...lines].join("\n")] : [];
  });
  return [...sections, formatVerdict(findings, objectCount, subject)].join("\n\n");
}

function formatGroup(findings: readonly Finding[]): string[] {
  const [first] = findings;
  if (!first) return [];
  const count = countObjects(findings);
  const rest = findings.slice(LIMITS.findings);
  return [
    `  ${GROUP_TITLES[first.group]}${count > 0 ? ` (${count})` : ""}`,
    ...findings.slice(0, LIMITS.findings).flatMap(formatFinding),
    ...(rest.length > 0 ? [`    … and ${rest.length} more findings. -o json lists them all.`] : []),
  ];
}

function formatFinding({ message, kind, objects }: Finding): string[] {
  const text = shorten(message.replace(/\s*\n\s*/g, " "), LIMITS.message);
  if (objects.length === 0) return [`    ${kind ? `${kind}: ` : ""}${text}`];
  const more = objects.length > LIMITS.names ? ` and ${objects.length - LIMITS.names} more` : "";
  return [`    ${text}`, `      ${objects.length} ${kind}: ${objects.slice(0, LIMITS.names).join(", ")}${more}`];
}

function formatVerdict(findings: readonly Finding[], objectCount: number, subject: string): string {
  const inSection = (name: Section): Finding[] => findings.filter(({ section }) => section === name);
  const [troubled, affected] = [countObjects(inSection("problem")), countObjects(inSection("release"))];
  const counts = `Looked at ${objectCount} ${objectCount === 1 ? "object" : "objects"}. This ${subject} affects ${affected || "none"}${troubled > 0 ? `, and ${troubled} would have a problem` : ""}.`;
  const isPartial = inSection("unchecked").length > 0;
  const verdicts = [
    `Nothing would stall or be lost${isPartial ? ", as far as it was checked" : ""}.`,
    "Something would stall or be lost.",
    "The preview is incomplete, since some objects could not be read.",
  ];
  return `${counts} ${verdicts[toExitCode(findings)]}`;
}

function countObjects(findings: readonly Finding[]): number {
  return new Set(findings.flatMap(({ kind, objects }) => objects.map((name) => `${kind} ${name}`))).size;
}
