import { catchError, exhaustMap, defer, type Observable, of, scan, timer } from "rxjs";
import type { Client } from "../../../src/kube/client/client.ts";
import { type ForbiddenCommand, listForbiddenCommands } from "../../../src/remote/command-rights.ts";
import { ResourceClient } from "../../../src/remote/resource-client.ts";
import type { ObjectName } from "../../../src/resource/object.ts";
import type { ChartedKind } from "../kinds.ts";
import { findPauseProhibition } from "./pause.ts";

/** Rights cannot be watched, so they are asked for again this often. */
const REVIEW_INTERVAL = 15_000;
/** The first view of an object waits for the answer, but no longer than this. */
const REVIEW_TIMEOUT = 3000;

/** What the user may not do to an object. */
export interface Prohibitions {
  commands: ForbiddenCommand[];
  /** Why they may not pause or resume it. */
  pause: string | undefined;
}

/** Emits what the user may not do to an object. If a review fails, the last answer stands, or else nothing is forbidden. */
export function watchProhibitions(
  client: Client,
  { kind, outline }: ChartedKind,
  { name, namespace }: ObjectName,
): Observable<Prohibitions> {
  const names = outline?.commands.map((command) => command.name) ?? [];
  const review = async (): Promise<Prohibitions> => {
    const resources = new ResourceClient(client, { ...kind, location: await client.locate(kind) }, namespace);
    const signal = AbortSignal.timeout(REVIEW_TIMEOUT);
    const [commands, pause] = await Promise.all([
      names.length > 0 ? listForbiddenCommands(resources, name, names, signal) : [],
      findPauseProhibition(resources, name, signal),
    ]);
    return { commands, pause };
  };
  return timer(0, REVIEW_INTERVAL).pipe(
    exhaustMap(() => defer(review).pipe(catchError(() => of(undefined)))),
    scan((last: Prohibitions, answer) => answer ?? last, { commands: [], pause: undefined }),
  );
}
