import { sendCommand } from "../../remote/send.ts";
import { messageOf } from "../../resource/errors.ts";
import { parseJson } from "../../resource/formats/json-text.ts";
import { type ConnectionFlags, resolveTarget } from "../target.ts";
import { abortOnSignal, print } from "../terminal.ts";

/** `kubactor send`: sends a command to a resource, and waits until it is accepted or refused. */
export async function send(
  target: string,
  type: string,
  flags: ConnectionFlags & { data?: string; timeout: number },
): Promise<void> {
  const data = parseData(flags.data);
  const { resources, name } = await resolveTarget(target, flags);
  const waitOptions = { timeout: flags.timeout, signal: abortOnSignal() };
  const { outcome, reason, state } = await sendCommand(resources, name, { type, data }, waitOptions);
  const hint =
    data === undefined && reason?.startsWith("data: ") ? ". Give it with --data; describe shows its fields." : "";
  if (outcome === "refused") throw new Error(`${resources.nameOf(name)} refused ${type}: ${reason}${hint}`);
  print(`${resources.nameOf(name)} accepted ${type}, and is in ${state}.`);
}

function parseData(text: string | undefined): unknown {
  try {
    return text === undefined ? undefined : parseJson(text);
  } catch (error) {
    throw new Error(`--data must be JSON, such as '{"reason":"checked"}': ${messageOf(error)}`);
  }
}
