import { type Command, Option } from "commander";
import { addElectionFlags, addServingFlags } from "../flags/controller-runtime.ts";
import {
  durationOption,
  parseAddress,
  parseElectionId,
  parseLabels,
  parseNamespace,
  parseNamespaces,
  parseServiceName,
  parseShard,
  parseWebhookUrl,
} from "../flags/parse.ts";
import type { LoadedModule } from "../load.ts";

/** Makes `command` the command `run`, which is also the only command of an image from `kubactor image`. */
export function defineRunCommand(command: Command, getModules: () => LoadedModule[]): void {
  addRunFlags(addWebhookFlags(addScopeAndElectionFlags(addConnectionFlags(command))))
    .description("run controllers against the current cluster")
    .addOption(
      new Option("--build-id <text>", 'names this build of the code, for recheck: "changed"').env("KUBACTOR_BUILD_ID"),
    )
    .action(async (_, flags) => (await import("../commands/run.ts")).run(getModules(), flags));
}

export function addConnectionFlags(command: Command, namespace?: string): Command {
  command
    .option("--kubeconfig <file>", "in place of KUBECONFIG, ~/.kube/config or the Pod's service account")
    .option("--context <name>", "the kubeconfig context");
  return namespace ? command.option("-n, --namespace <name>", namespace) : command;
}

export function addRunFlags(command: Command): Command {
  const where = "on [host]:port; the host is 127.0.0.1, or in a Pod all interfaces, unless given";
  return addServingFlags(command)
    .addOption(new Option("--log-level <level>").choices(["debug", "info", "warn", "error"]).default("info"))
    .addOption(
      durationOption("--graceful-shutdown-timeout <duration>", "how long running tasks may take to finish", "20s"),
    )
    .option("--metrics-bind-address <address>", `serve /metrics ${where}`, parseAddress)
    .option("--health-probe-bind-address <address>", `serve /healthz and /readyz ${where}`, parseAddress);
}

function addWebhookFlags(command: Command): Command {
  return command
    .option("--webhook-url <url>", "serve the webhooks at https://HOST:PORT, as given to crds", parseWebhookUrl)
    .addOption(
      new Option(
        "--webhook-service <name>",
        "serve the webhooks behind this Service, which is in the Lease's namespace",
      )
        .argParser(parseServiceName)
        .conflicts("webhookUrl"),
    )
    .option(
      "--webhook-bind-address <address>",
      "listen for webhooks on [host]:port (default: the URL's, or :9443)",
      parseAddress,
    )
    .addOption(
      durationOption("--webhook-certificate-lifetime <duration>", "it is renewed after two thirds of this", "8760h"),
    );
}

/** Adds the flags that say which objects a process serves. */
export function addScopeFlags(command: Command): Command {
  return command
    .addOption(
      new Option("-n, --namespace <names>", "serve only these namespaces, with commas between")
        .env("WATCH_NAMESPACE")
        .argParser(parseNamespaces),
    )
    .option("-l, --selector <labels>", "serve only the resources with these labels", parseLabels);
}

function addScopeAndElectionFlags(command: Command): Command {
  return addScopeFlags(addElectionFlags(command))
    .option(
      "--protect-role <name>",
      "keep its own Role and RoleBinding of this name while a served namespace is being deleted (repeatable)",
      (name: string, earlier: string[] | undefined) => [...(earlier ?? []), name],
    )
    .addOption(
      durationOption("--resync-period <duration>", "about how often each watch lists anew; 0 for never", "10h"),
    )
    .option("--shard <I/N>", "serve one of N shards, under a Lease of its own", parseShard)
    .option("--leader-elect", "act only while holding a Lease, and else stand by")
    .option("--leader-election-id <name>", "the Lease's name (default: the first controller's)", parseElectionId)
    .option(
      "--leader-election-namespace <name>",
      "where the Lease is, and those of permits (default: the Pod's or context's)",
      parseNamespace,
    )
    .addOption(
      durationOption("--leader-elect-lease-duration <duration>", "how long a standby waits for a silent leader", "15s"),
    )
    .addOption(
      durationOption("--leader-elect-renew-deadline <duration>", "how long a leader goes on without renewing", "10s"),
    )
    .addOption(durationOption("--leader-elect-retry-period <duration>", "the time between attempts", "2s"));
}
