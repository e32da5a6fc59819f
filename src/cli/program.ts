import { createRequire } from "node:module";
import { Command, InvalidArgumentError, Option } from "commander";
import { BUILT_IN } from "./built-in.ts";
import type { Loaded } from "./load.ts";

// Each command is imported when it runs, so that `--help` loads nothing but commander.

const CONTROLLERS = `a built-in name (${BUILT_IN.join(", ")}) or the path of a .ts or .js module`;
const TARGET = "such as website/hello";

export function createProgram(): Command {
  const { version } = createRequire(import.meta.url)("kubactor/package.json") as { version: string };
  const program = new Command("kubactor")
    .description("Run Kubernetes controllers that are durable statecharts.")
    .version(version)
    .showHelpAfterError("Add --help to see what it takes.");

  let modules: Loaded[] = [];
  const withControllers = (name: string, hidden: boolean = false): Command =>
    program
      .command(name, { hidden })
      .argument("<controller...>", CONTROLLERS)
      .showHelpAfterError("An operator's own flags go after its name. Add --help there to see them.");
  // An operator's flags are known only once its module is loaded, so that comes before the arguments are parsed.
  program.hook("preSubcommand", async (_, command) => {
    if (command.registeredArguments[0]?.name() !== "controller") return;
    const { operands } = command.parseOptions(program.args.slice(1));
    if (operands.length > 0) modules = await (await import("./load.ts")).loadAll(operands, command);
  });

  running(connecting(withControllers("run"), "serve only this namespace"))
    .description("run controllers against the current cluster")
    .action(async (_, flags) => (await import("./run.ts")).run(modules, flags));
  const developing = (command: Command): Command => running(command).addOption(port("--inspect-port"));
  developing(withControllers("dev"))
    .description(
      "run controllers on a local control plane, with their examples and the visualizer, and reload on each edit",
    )
    .action(async (_, flags) => (await import("./dev.ts")).dev(modules, program.args.slice(1), flags.inspectPort));
  developing(withControllers("dev-worker", true)).action(async (_, flags) =>
    (await import("./dev-worker.ts")).work(modules, flags),
  );
  connecting(program.command("inspect"), "show only this namespace")
    .description("serve the visualizer: every resource, live on its statechart")
    .argument("[controller...]", `for kinds whose CRD carries no chart: ${CONTROLLERS}`)
    .addOption(port("--port"))
    .option("--read-only", "send no commands")
    .option("--simulate", "step the controllers' machines by hand, with no cluster")
    .action(async (_, flags) => (await import("./inspect.ts")).inspect(modules, flags));
  withControllers("diagram")
    .description("print a controller's chart")
    .addOption(new Option("--format <format>").choices(["svg", "mermaid", "json"]).default("svg"))
    .option("--kind <kind>", "which controller, if there are several")
    .action(async (_, flags) => (await import("./diagram.ts")).diagram(modules, flags));
  withControllers("crds")
    .description("print the CRDs of controllers as YAML")
    .action(async (_, flags) => (await import("./crds.ts")).crds(modules, flags));
  withControllers("verify")
    .description("check the charts of controllers for dead ends and the like; fails on a finding")
    .action(async (_, flags) => (await import("./verify.ts")).verify(modules, flags));

  const onObject = (name: string): Command => connecting(program.command(name), "the resource's namespace");
  onObject("send")
    .description("send a command and wait for its outcome; fails if it is refused")
    .argument("<kind/name>", TARGET)
    .argument("<type>", "the command, such as Suspend")
    .option("--data <json>", "the command's data")
    .addOption(duration("--timeout <duration>", "how long to wait before withdrawing the command", "30s"))
    .action(async (target, type, flags) => (await import("./send.ts")).send(target, type, flags));
  onObject("describe")
    .description("show a resource's state, what it waits for, the commands it accepts and its timeline")
    .argument("<kind/name>", TARGET)
    .action(async (target, flags) => (await import("./describe.ts")).describe(target, flags));
  onObject("reset")
    .description("drop a resource's checkpoint, so that its machine starts afresh")
    .argument("<kind/name>", TARGET)
    .action(async (target, flags) => (await import("./reset.ts")).reset(target, flags));
  onObject("release")
    .description("drop kubactor's finalizer from a resource, without its clean-up")
    .argument("<kind/name>", `${TARGET}, or a kind alone with --all`)
    .option("--all", "every resource of the kind in the namespace")
    .option("--finalizer <name>", "the finalizer, if it has a name of its own that the CRD does not tell")
    .action(async (target, flags) => (await import("./release.ts")).release(target, flags));
  return program;
}

function connecting(command: Command, namespace: string): Command {
  return command
    .option("--kubeconfig <file>", "in place of KUBECONFIG, ~/.kube/config or the Pod's service account")
    .option("--context <name>", "the kubeconfig context")
    .option("-n, --namespace <name>", namespace);
}

function running(command: Command): Command {
  return command
    .addOption(new Option("--log-level <level>").choices(["debug", "info", "warn", "error"]).default("info"))
    .addOption(duration("--graceful-shutdown-timeout <duration>", "how long running tasks may take to finish", "20s"))
    .option("--metrics-bind-address <address>", "serve /metrics on [host]:port; the host is 127.0.0.1 unless given");
}

function port(flag: string): Option {
  const parse = (text: string): number => {
    if (!/^\d+$/.test(text) || Number(text) > 65_535) throw new InvalidArgumentError("Give a port from 0 to 65535.");
    return Number(text);
  };
  return new Option(`${flag} <port>`, "the visualizer's port on 127.0.0.1").argParser(parse).default(0, "any free one");
}

const UNITS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };

/** A flag whose value is in milliseconds. */
function duration(flags: string, description: string, byDefault: string): Option {
  const parse = (text: string): number => {
    const [, amount, unit = "s"] = /^(\d+(?:\.\d+)?)(ms|s|m|h)?$/.exec(text) ?? [];
    if (!amount) throw new InvalidArgumentError("Give a duration such as 500ms, 30s or 2m.");
    return Number(amount) * (UNITS[unit] as number);
  };
  return new Option(flags, description).argParser(parse).default(parse(byDefault), byDefault);
}
