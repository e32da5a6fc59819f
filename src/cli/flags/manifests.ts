import { type Command, InvalidArgumentError, Option } from "commander";
import type { LabelSelector } from "../../resource/object.ts";
import { addSwitch } from "./controller-runtime.ts";
import { type ImageReference, parseImage } from "./image-reference.ts";
import { parseCount, parseLabels, parseName, parseNamespace, parseNamespaces } from "./parse.ts";
import { parseCpu, parseMemory } from "./quantity.ts";

export interface ManifestsFlags {
  image: ImageReference;
  namespace?: string;
  helm?: string;
  name?: string;
  replicas: number;
  shards?: number;
  watchNamespace?: string[];
  selector?: LabelSelector;
  bindRole?: string;
  imagePullSecret?: string[];
  cpuRequest?: string;
  cpuLimit?: string;
  memoryRequest?: string;
  memoryLimit?: string;
  metricsSecure?: boolean;
}

export function addManifestsFlags(command: Command): Command {
  command
    .requiredOption(
      "--image <image>",
      "an image whose entry point is kubactor, with a tag, a digest or both",
      parseImage,
    )
    .option("-n, --namespace <name>", "where it runs; required, unless Helm is to decide that", parseNamespace)
    .addOption(
      new Option("--helm <dir>", "write a Helm chart there, with these flags as its values").conflicts("namespace"),
    )
    .option("--name <name>", "of the objects and the Lease (default: after the first controller)", parseName)
    .addOption(new Option("--replicas <count>", "a leader and its standbys").argParser(parseCount).default(2))
    .addOption(
      new Option("--shards <count>", "divide the objects between Pods").argParser(parseCount).conflicts("replicas"),
    )
    .option("--watch-namespace <names>", "serve only these, with rights in these alone", parseNamespaces)
    .option("-l, --selector <labels>", "serve only the resources with these labels", parseLabels)
    .option("--bind-role <name>", "also give it the rights of this ClusterRole of yours")
    .option("--image-pull-secret <name>", "a Secret with the login for the image (repeatable)", parseSecretNames)
    .option("--cpu-request <quantity>", "for each Pod (default: 100m)", parseCpu)
    .option("--cpu-limit <quantity>", "for each Pod (default: none)", parseCpu)
    .option("--memory-request <quantity>", "for each Pod (default: 192Mi)", parseMemory)
    .option("--memory-limit <quantity>", "for each Pod, with a heap limit to fit (default: none)", parseMemory);
  addSwitch(command, "--metrics-secure", "serve metrics over HTTPS, to those who may get the URL /metrics");
  return command;
}

function parseSecretNames(text: string, earlier: string[] = []): string[] {
  if (/^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$/.test(text)) return [...new Set([...earlier, text])];
  throw new InvalidArgumentError(`"${text}" is not the name of a Secret.`);
}
