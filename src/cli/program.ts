import { Command, Option } from "commander";
import { BUILT_IN } from "./built-in.ts";
import { addManifestsFlags } from "./flags/manifests.ts";
import {
  durationOption,
  parseLabels,
  parseServiceAccount,
  parseShard,
  parseWebhookUrl,
  portOption,
} from "./flags/parse.ts";
import type { LoadedModule } from "./load.ts";
import { PACKAGE } from "./package.ts";
import { addConnectionFlags, addRunFlags, addScopeFlags, defineRunCommand } from "./run/command.ts";

// Each command is imported when it runs, so that `--help` loads nothing but commander.

const CONTROLLERS = `a built-in name (${BUILT_IN.join(", ")}) or the path of a .ts or .js module`;
const TARGET = "such as website/hello";

/** Defines every command and flag of `kubactor`. */
export function createProgram(): Command {
  const program = new Command("kubactor")
    .description("Run Kubernetes controllers that are durable statecharts.")
    .version(PACKAGE.version)
    .showHelpAfterError("Add --help to see what it takes.");

  let modules: LoadedModule[] = [];
  const withControllers = (name: string, hidden: boolean = false): Command =>
    program
      .command(name, { hidden })
      .argument("<controller...>", CONTROLLERS)
      .showHelpAfterError("An operator's own flags go after its name. Add --help there to see them.");
  // An operator's flags are known only once its module is loaded, so the modules are loaded before the arguments are
  // parsed. `image` takes no such flags, and bundles the modules instead.
  program.hook("preSubcommand", async (_, command) => {
    if (command.registeredArguments[0]?.name() !== "controller" || command.name() === "image") return;
    const { operands } = command.parseOptions(program.args.slice(1));
    if (operands.length === 0) return;
    const [{ loadAll }, { importModule }] = await Promise.all([import("./load.ts"), import("./import-module.ts")]);
    modules = await loadAll(operands, command, importModule);
  });

  program
    .command("init")
    .description("start a project with a controller, an example, tests and a Dockerfile")
    .argument("<dir>", "its folder, which need not exist")
    .option("--kind <kind>", "of its resource", "Widget")
    .option("--group <group>", "the API group of its resource", "example.com")
    .action(async (folder, flags) => (await import("./commands/init.ts")).init(folder, flags));
  addConnectionFlags(program.command("import-crd"))
    .description("print a typed definition of a kind that someone else has defined")
    .argument("<source>", "a file or folder with CRDs, or the name of a kind in the cluster")
    .option("--api-version <version>", "such as v1beta1 (default: the stored one)")
    .action(async (source, flags) => (await import("./commands/import-crd.ts")).importCrd(source, flags));
  defineRunCommand(withControllers("run"), () => modules);
  const addDevFlags = (command: Command): Command =>
    addRunFlags(command)
      .addOption(portOption("--inspect-port"))
      .option("--no-workloads", "start no local node, so that no Pod becomes ready and no Job succeeds");
  addDevFlags(withControllers("dev"))
    .description(
      "run controllers on a local control plane, with their examples and the visualizer, and reload on each edit",
    )
    .action(async (_, flags) => (await import("./commands/dev.ts")).dev(modules, program.args.slice(1), flags));
  addDevFlags(withControllers("dev-worker", true)).action(async (_, flags) =>
    (await import("./dev/run-worker.ts")).runWorker(modules, flags),
  );
  addConnectionFlags(program.command("inspect"), "show only this namespace")
    .description("serve the visualizer: every resource, live on its statechart")
    .argument("[controller...]", `for kinds whose CRD carries no chart: ${CONTROLLERS}`)
    .addOption(portOption("--port"))
    .option("--read-only", "send no commands")
    .option("--simulate", "step the controllers' machines by hand, with no cluster")
    .action(async (_, flags) => (await import("./commands/inspect.ts")).inspect(modules, flags));
  withControllers("diagram")
    .description("print a controller's chart")
    .addOption(new Option("--format <format>").choices(["svg", "mermaid", "json"]).default("svg"))
    .option("--kind <kind>", "which controller, if there are several")
    .option("--detail", "draw every state and transition in the SVG, not the overview")
    .option(
      "--coverage <file>",
      "mark what explore or fuzz never reached, from its coverageFile (repeatable)",
      (file, others: string[] | undefined) => [...(others ?? []), file],
    )
    .addOption(new Option("--theme <theme>", "the SVG's colours (default: auto)").choices(["auto", "light", "dark"]))
    .action(async (_, flags) => (await import("./commands/diagram.ts")).diagram(modules, flags));
  withControllers("crds")
    .description("print the CRDs of controllers as YAML")
    .option(
      "--webhook-url <url>",
      "point the cluster to the webhooks of a controller that runs outside it",
      parseWebhookUrl,
    )
    .action(async (_, flags) => (await import("./commands/crds.ts")).crds(modules, flags));
  const repeated = (value: string, earlier: string[] = []): string[] => [...earlier, value];
  program
    .command("image")
    .description("make an OCI image of controllers with no Docker, and print its reference with its digest")
    .argument("<controller...>", CONTROLLERS)
    .requiredOption("-t, --tag <name>", "such as registry.example.com/operator:1.0")
    .option("--push", "send it to the registry in its name, with the login from Docker's config")
    .addOption(new Option("-o, --output <file>", "write it to an OCI archive").conflicts("push"))
    .option("--base <image>", "an image with Node.js, or the path of an OCI archive (default: node:22-bookworm-slim)")
    .option("--platform <os/arch>", "repeatable (default: those of linux/amd64 and linux/arm64 in the base)", repeated)
    .option("--include <path>", "also put this file or folder into the image (repeatable)", repeated)
    .option("--token-server <registry=host>", "let a registry's login go to this other host (repeatable)", repeated)
    .action(async (names, flags) => (await import("./commands/image.ts")).image(names, flags));
  addManifestsFlags(withControllers("manifests"))
    .description("print all that deploys controllers as YAML, or write it as a Helm chart")
    .action(async (_, flags) => (await import("./commands/manifests.ts")).manifests(modules, flags));
  withControllers("verify")
    .description("check the charts of controllers for dead ends and the like; fails on a finding")
    .action(async (_, flags) => (await import("./commands/verify.ts")).verify(modules, flags));
  addScopeFlags(addConnectionFlags(withControllers("preview")))
    .description("say what this code would do to the cluster's objects; fails if one would stall or be lost")
    .option("--shard <I/N>", "look at one of N shards", parseShard)
    .option("-f, --filename <file>", "say what applying this manifest would do instead (repeatable)", repeated)
    .addOption(
      new Option(
        "--service-account <namespace/name>",
        "whose rights to check (default: the one that manifests deploys)",
      )
        .argParser(parseServiceAccount)
        .conflicts("filename"),
    )
    .addOption(new Option("-o, --output <format>").choices(["text", "json"]).default("text"))
    .action(async (_, flags) => (await import("./commands/preview.ts")).preview(modules, flags));
  addConnectionFlags(program.command("generate"), "the namespace to read")
    .description("print the objects that an operator's generator makes from what is in the cluster")
    .argument("<controller>", CONTROLLERS)
    .addOption(new Option("-o, --output <format>").choices(["yaml", "json"]).default("yaml"))
    .action(async (_, flags) => (await import("./commands/generate.ts")).generate(modules, flags));

  const onObject = (name: string): Command => addConnectionFlags(program.command(name), "the resource's namespace");
  onObject("send")
    .description("send a command and wait for its outcome; fails if it is refused")
    .argument("<kind/name>", TARGET)
    .argument("<type>", "the command, such as Suspend")
    .option("--data <json>", "the command's data")
    .addOption(durationOption("--timeout <duration>", "how long to wait before withdrawing the command", "30s"))
    .action(async (target, type, flags) => (await import("./commands/send.ts")).send(target, type, flags));
  onObject("describe")
    .description("show a resource's state, what it waits for, the commands it accepts and its timeline")
    .argument("<kind/name>", TARGET)
    .option("--review", "print only the whole text that is to be read before a command, such as a plan")
    .action(async (target, flags) =>
      flags.review
        ? (await import("./commands/review.ts")).review(target, flags)
        : (await import("./commands/describe.ts")).describe(target, flags),
    );
  onObject("reset")
    .description("drop a resource's checkpoint, so that its machine starts afresh")
    .argument("<kind/name>", `${TARGET}, or a kind alone with --all or --selector`)
    .option("--all", "every resource of the kind in the namespace")
    .option("-l, --selector <labels>", "every resource of the kind with these labels", parseLabels)
    .option("-A, --all-namespaces", "with --all or --selector: in every namespace")
    .option("--dry-run", "list the checkpoints that would be dropped, and change nothing")
    .action(async (target, flags) => (await import("./commands/reset.ts")).reset(target, flags));
  onObject("release")
    .description("drop kubactor's finalizer from a resource, without its clean-up")
    .argument("<kind/name>", `${TARGET}, or a kind alone with --all`)
    .option("--all", "every resource of the kind in the namespace")
    .option("--finalizer <name>", "the finalizer, if it has a name of its own that the CRD does not tell")
    .action(async (target, flags) => (await import("./commands/release.ts")).release(target, flags));
  return program;
}
