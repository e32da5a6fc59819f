import type { Metadata } from "../../resource/object.ts";

/** An object as it is sent to the server. */
export interface ApplyBody {
  apiVersion: string;
  kind: string;
  metadata: Pick<Metadata, "name"> & Partial<Metadata>;
  [field: string]: unknown;
}
