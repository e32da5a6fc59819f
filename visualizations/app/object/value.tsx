import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { isRecord } from "../../../src/resource/object.ts";
import { stringifyJson } from "../../../src/resource/formats/json-text.ts";
import { formatNumber } from "../components.tsx";

const OPEN_LEVELS = 3;
const AT_ONCE = 100;

/** Shows a JSON value in the style of YAML. Deep or long parts are drawn only when the user opens them. */
export function Value({ value, depth = 0 }: { value: unknown; depth?: number }): JSX.Element {
  const [limit, setLimit] = useState(AT_ONCE);
  const members = listMembers(value);
  if (members.length === 0) return <Scalar value={value} />;
  return (
    <ul class="value">
      {members.slice(0, limit).map(([key, member]) => (
        <Member key={key} name={key} value={member} depth={depth} />
      ))}
      {members.length > limit && (
        <li>
          <button type="button" class="button" onClick={() => setLimit(limit * 4)}>
            {formatNumber(members.length - limit)} more
          </button>
        </li>
      )}
    </ul>
  );
}

function Member({ name, value, depth }: { name: string; value: unknown; depth: number }): JSX.Element {
  const [open, setOpen] = useState(depth < OPEN_LEVELS);
  const key = <span class="key">{name}: </span>;
  if (listMembers(value).length === 0) {
    return (
      <li>
        {key}
        <Scalar value={value} />
      </li>
    );
  }
  return (
    <li>
      <details open={open} onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
        <summary>{key}</summary>
        {open && <Value value={value} depth={depth + 1} />}
      </details>
    </li>
  );
}

function Scalar({ value }: { value: unknown }): JSX.Element {
  if (typeof value !== "string" || value === "") return <span class="literal">{stringifyJson(value)}</span>;
  return value.includes("\n") ? <pre>{value}</pre> : <span>{value}</span>;
}

function listMembers(value: unknown): [string, unknown][] {
  return Array.isArray(value) || isRecord(value) ? Object.entries(value) : [];
}
