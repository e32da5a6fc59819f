import type { Client } from "../../kube/client/client.ts";
import type { RuntimeContext } from "../context.ts";

/** What the parts of a migration share. They use no cache, since a cache leaves out objects and managed fields. */
export interface MigrationContext extends Pick<RuntimeContext, "environment" | "scope" | "log" | "dedupLog"> {
  client: Client;
  signal: AbortSignal;
}
