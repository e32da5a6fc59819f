/**
 * Replaces control characters with spaces, so that text from the cluster cannot drive the terminal. Line breaks stay.
 */
export function printable(text: string): string {
  return text.replace(/[^\P{Cc}\n]/gu, " ");
}

export function print(text: string): void {
  console.log(printable(text));
}

/**
 * Returns an AbortSignal that is aborted by the first SIGINT, SIGTERM or SIGHUP. A second one exits the process at
 * once.
 */
export function abortOnSignal(): AbortSignal {
  const interrupted = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) {
    process.on(signal, () => (interrupted.signal.aborted ? process.exit(1) : interrupted.abort()));
  }
  return interrupted.signal;
}

export function whenAborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => (signal.aborted ? resolve() : signal.addEventListener("abort", () => resolve())));
}

/** Quotes text, if needed, so that a shell reads it as one word. */
export function quoteForShell(text: string): string {
  return /^[\w./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}
