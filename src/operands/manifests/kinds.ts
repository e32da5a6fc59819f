import * as builtIn from "../../resource/built-in.ts";
import { type Kind, sameKind } from "../../resource/object.ts";
import type { Manifest } from "./documents.ts";

/** Each kind once. The server is asked where it keeps those that are not built in. */
export function kindsOf(manifests: readonly Manifest[]): Kind[] {
  const named = new Map(
    manifests.map(({ object: { apiVersion, kind } }) => [`${apiVersion} ${kind}`, { apiVersion, kind }]),
  );
  return [...named.values()].map((kind) => Object.values<Kind>(builtIn).find((known) => sameKind(known, kind)) ?? kind);
}
