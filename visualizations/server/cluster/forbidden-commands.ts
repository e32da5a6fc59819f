import { catchError, exhaustMap, defer, type Observable, of, scan, timer } from "rxjs";
import type { Client } from "../../../src/kube/client/client.ts";
import { type ForbiddenCommand, listForbiddenCommands } from "../../../src/remote/command-rights.ts";
import { ResourceClient } from "../../../src/remote/resource-client.ts";
import type { ObjectName } from "../../../src/resource/object.ts";
import type { ChartedKind } from "../kinds.ts";

/** Rights cannot be watched, so they are asked for again this often. */
const REVIEW_INTERVAL = 15_000;
/** The first view of an object waits for the answer, but no longer than this. */
const REVIEW_TIMEOUT = 3000;

/** Emits the commands that the user may not send to an object. If a review fails, the last answer stands, or else none. */
export function watchForbiddenCommands(
  client: Client,
  { kind, outline }: ChartedKind,
  { name, namespace }: ObjectName,
): Observable<ForbiddenCommand[]> {
  const commands = outline?.commands.map((command) => command.name) ?? [];
  if (commands.length === 0) return of([]);
  const review = async (): Promise<ForbiddenCommand[]> => {
    const resources = new ResourceClient(client, { ...kind, location: await client.locate(kind) }, namespace);
    return listForbiddenCommands(resources, name, commands, AbortSignal.timeout(REVIEW_TIMEOUT));
  };
  return timer(0, REVIEW_INTERVAL).pipe(
    exhaustMap(() => defer(review).pipe(catchError(() => of(undefined)))),
    scan((last: ForbiddenCommand[], answer) => answer ?? last, []),
  );
}
