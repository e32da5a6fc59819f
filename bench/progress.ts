const WIDTH = 30;

/** A bar on a terminal, which goes when it is full. */
export function showProgress(what: string, done: number, total: number): void {
  const { stderr } = process;
  if (!stderr.isTTY || (done < total && done % Math.ceil(total / 100) !== 0)) return;
  stderr.clearLine(0);
  if (done < total) {
    stderr.write(`  ${"█".repeat((WIDTH * done) / total).padEnd(WIDTH, "░")} ${done} of ${total} ${what}`);
  }
  stderr.cursorTo(0);
}
