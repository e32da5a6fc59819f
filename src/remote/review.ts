import type { Client } from "../kube/client/client.ts";
import { hasStatus } from "../kube/errors.ts";
import { ConfigMap } from "../resource/built-in.ts";
import { describeIssues } from "../resource/errors.ts";
import { loadReview, StoredReview } from "../resource/review.ts";

/** Reads the text that a status field refers to, with the client's own rights. With `only`, no other namespace is read. */
export async function readReview(client: Client, reference: unknown, only?: string): Promise<string> {
  const parsed = StoredReview.safeParse(reference);
  if (!parsed.success) throw new Error(describeIssues("review", parsed.error));
  const { namespace } = parsed.data;
  if (only && namespace !== only) throw new Error(`The text is in ${namespace}, and only ${only} is served here.`);
  return loadReview(parsed.data, (name) =>
    client.get<ConfigMap>(ConfigMap, { name, namespace }).catch((error: unknown) => {
      if (!hasStatus(error, 403)) throw error;
      throw new Error(
        `You may not read the ConfigMap ${namespace}/${name}, which holds the text. Ask for the right to get ConfigMaps in ${namespace}.`,
      );
    }),
  );
}
