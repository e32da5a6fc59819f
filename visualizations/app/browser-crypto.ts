/** The part of `node:crypto` that the runtime's JSON reader and writer use. `vite.config.ts` puts it in that module's place. */
export function randomUUID(): string {
  return crypto.randomUUID();
}
