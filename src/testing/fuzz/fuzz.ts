import type { Subject } from "../cluster.ts";
import type { FuzzOptions, FuzzResult } from "./options.ts";

/**
 * Makes up lives for the example objects, and checks that the controllers settle, that no step throws, that the
 * children are those of a new object, and that a deletion ends and leaves nothing behind. Rejects with every distinct
 * failure, each shrunk to a short scenario.
 */
export async function fuzz<TOutside = undefined>(
  subject: Subject<NoInfer<TOutside>>,
  options: FuzzOptions<TOutside>,
): Promise<FuzzResult> {
  // A test that only simulates does not load the rest.
  const { runFuzz } = await import("./run-fuzz.ts");
  return runFuzz(subject, options);
}
