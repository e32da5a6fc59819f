import type { JSX } from "preact";
import type { ChartFinding, DevProblem } from "../protocol/diagnostics.ts";
import type { Catalog, KindEntry } from "../protocol/views.ts";
import { Icon } from "./components.tsx";
import "./style/diagnostics.css";

/**
 * The notices above a page: the errors under `kubactor dev`, the findings of `verify`, and a note if nothing shows
 * whether a controller is running. The last two are about `kind`, or about all kinds on a page that has none.
 */
export function DiagnosticBanners({ catalog, kind }: { catalog: Catalog; kind: KindEntry | undefined }): JSX.Element {
  const kinds = kind ? [kind] : catalog.kinds;
  const findings = kinds.flatMap((entry) => (entry.findings ?? []).map((finding) => ({ ...finding, of: entry.kind })));
  const unknown = new Map<string, string[]>();
  for (const { kind: name, unknownLiveness: note, total } of kinds) {
    if (note !== undefined && total) unknown.set(note, [...(unknown.get(note) ?? []), name]);
  }
  return (
    <>
      {catalog.problems?.map((problem) => (
        <Problem problem={problem} />
      ))}
      {findings.length > 0 && <Findings findings={findings} />}
      {[...unknown].map(([note, names]) => (
        <p class="liveness-note muted" role="note">
          <Icon name="unplugged" />
          <span>{kind ? note : `${names.join(", ")}: ${note}`}</span>
        </p>
      ))}
    </>
  );
}

function Problem({ problem: { subject, message, file, line, source } }: { problem: DevProblem }): JSX.Element {
  const isFatal = subject === "controllers";
  return (
    <div class={`banner dev-problem ${isFatal ? "bad" : "warn"}`} role="alert">
      <Icon name={isFatal ? "error" : "warning"} />
      <div>
        <p>
          <strong>{isFatal ? "The controllers are not running." : "An example was not applied."}</strong>{" "}
          {isFatal
            ? "They start again when you save a source file."
            : "It is tried again when you save it or the source."}
        </p>
        <p>{message}</p>
        {file !== undefined && (
          <p class="mono">
            <b>{line === undefined ? file : `${file}:${line}`}</b> {source}
          </p>
        )}
      </div>
    </div>
  );
}

function Findings({ findings }: { findings: readonly (ChartFinding & { of: string })[] }): JSX.Element {
  return (
    <details class="verify-findings warn">
      <summary>
        <Icon name="warning" />
        <strong>{`verify has ${findings.length === 1 ? "1 finding" : `${findings.length} findings`}.`}</strong>{" "}
        {[...new Set(findings.map(({ rule }) => rule))].join(", ")}
      </summary>
      <ul tabindex={0} aria-label="Findings">
        {findings.map(({ of, machine, state, rule, problem, fix }) => (
          <li>
            <b>{`${rule} in ${[of, machine, state].filter(Boolean).join(" › ")}.`}</b> {problem} Fix: {fix}
          </li>
        ))}
      </ul>
    </details>
  );
}
