import { sendCommand } from "../remote/send.ts";
import { messageOf } from "../resource/errors.ts";
import { parseJson } from "../resource/formats/json-text.ts";
import { type ConnectionFlags, targetOf } from "./target.ts";
import { interruption, print } from "./terminal.ts";

export async function send(
  target: string,
  type: string,
  flags: ConnectionFlags & { data?: string; timeout: number },
): Promise<void> {
  const data = parseData(flags.data);
  const { scope, name } = await targetOf(target, flags);
  const patience = { timeout: flags.timeout, signal: interruption() };
  const { outcome, reason, state } = await sendCommand(scope, name, { type, data }, patience);
  const hint =
    data === undefined && reason?.startsWith("data: ") ? ". Give it with --data; describe shows its fields." : "";
  if (outcome === "refused") throw new Error(`${scope.nameOf(name)} refused ${type}: ${reason}${hint}`);
  print(`${scope.nameOf(name)} accepted ${type}, and is in ${state}.`);
}

function parseData(text: string | undefined): unknown {
  try {
    return text === undefined ? undefined : parseJson(text);
  } catch (error) {
    throw new Error(`--data must be JSON, such as '{"reason":"checked"}': ${messageOf(error)}`);
  }
}
