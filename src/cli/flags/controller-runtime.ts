import { type Command, InvalidArgumentError, Option } from "commander";
import { parseAddress, parseBoolean } from "./parse.ts";

// The flags of operators that are built on controller-runtime, such as operator-sdk's Ansible operator. With these, the
// Deployment of such an operator keeps its arguments when it moves to kubactor.

const GROUP = "Options as in controller-runtime:";
const BOOLEANS = ["1", "t", "T", "true", "True", "TRUE", "0", "f", "F", "false", "False", "FALSE"];
const LEVELS: Record<string, string> = { debug: "debug", info: "info", warn: "warn", error: "error", panic: "error" };

/** Adds the flags about logs and metrics. */
export function addServingFlags(command: Command): Command {
  const add = (option: Option): Command => command.addOption(option.helpGroup(GROUP));
  addSwitch(command, "--metrics-secure", "serve metrics over HTTPS, to those who may get the URL /metrics");
  addSwitch(command, "--metrics-require-rbac", "with =false, --metrics-secure serves them to anyone");
  addSwitch(command, "--enable-http2", "offer HTTP/2 with --metrics-secure");
  add(new Option("--metrics-addr <address>", "the same as --metrics-bind-address").argParser(parseAddress));
  addSwitch(command, "--zap-devel", "log readable lines at the level debug, unless other flags say otherwise");
  add(new Option("--zap-log-level <level>", "like --log-level; a number means debug").argParser(parseLevel));
  add(new Option("--zap-encoder <format>", "the format of logs").choices(["json", "console"]));
  add(
    new Option("--zap-time-encoding <format>", "the format of times in JSON logs").choices([
      "epoch",
      "millis",
      "nano",
      "nanos",
      "iso8601",
      "rfc3339",
      "rfc3339nano",
    ]),
  );
  add(new Option("--zap-stacktrace-level <level>", "accepted, with no effect").argParser(parseLevel));
  return command.hook("preAction", () => {
    const { metricsAddr, zapLogLevel, zapDevel, zapEncoder } = command.opts();
    setUnlessGiven(command, "metricsBindAddress", metricsAddr);
    setUnlessGiven(command, "logLevel", zapLogLevel ?? (zapDevel ? "debug" : undefined));
    setUnlessGiven(command, "zapEncoder", zapEncoder ?? (zapDevel ? "console" : undefined));
  });
}

/** Adds the flags about leader election that go with `--leader-elect`. */
export function addElectionFlags(command: Command): Command {
  acceptBooleanValues(command, "--leader-elect");
  addSwitch(command, "--enable-leader-election", "the same as --leader-elect");
  command.addOption(
    new Option("--leader-elect-resource-lock <kind>", "accepted; the lock is always a Lease").helpGroup(GROUP),
  );
  return command.hook("preAction", () => setUnlessGiven(command, "leaderElect", command.opts().enableLeaderElection));
}

/** Sets one of kubactor's own options from a controller-runtime flag, unless the user gave kubactor's own flag too. */
function setUnlessGiven(command: Command, key: string, value: unknown): void {
  if (value !== undefined && command.getOptionValueSource(key) !== "cli") command.setOptionValue(key, value);
}

export function addSwitch(command: Command, flag: string, description: string): void {
  command.addOption(new Option(flag, description).helpGroup(GROUP));
  acceptBooleanValues(command, flag);
}

/**
 * Accepts `--flag=false` and the like, as Go does. With an optional value, Commander would take the controller's name
 * after the flag for that value, so each spelling is a hidden flag of its own.
 */
function acceptBooleanValues(command: Command, flag: string): void {
  const key = new Option(flag).attributeName();
  for (const text of BOOLEANS) {
    const option = new Option(`${flag}=${text}`).hideHelp();
    command
      .addOption(option)
      .on(`option:${option.name()}`, () => command.setOptionValueWithSource(key, parseBoolean(text), "cli"));
  }
}

function parseLevel(text: string): string {
  const name = text.toLowerCase();
  const level = /^[1-9]\d*$/.test(text) ? "debug" : Object.hasOwn(LEVELS, name) ? LEVELS[name] : undefined;
  if (!level) throw new InvalidArgumentError("Give debug, info, warn, error, panic, or a number above 0.");
  return level;
}
