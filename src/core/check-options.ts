import type { CacheOptions, DependentOptions, Watch } from "../resource/kube.ts";
import type { KubeObject } from "../resource/object.ts";
import { type OptionNames, refuseUnknownOptions } from "../resource/options.ts";
import { selectorText } from "../resource/selector.ts";
import { type Chart, failsOnResume } from "./chart/chart.ts";
import type { ControllerOptions } from "./controller.ts";

const CACHE: OptionNames<CacheOptions<KubeObject>> = { metadataOnly: true, filter: true, trim: true };
const OWNED: OptionNames<DependentOptions<KubeObject> & { resource: unknown }> = {
  ...CACHE,
  resource: true,
  when: true,
};
const WATCH: OptionNames<Watch<KubeObject, KubeObject>> = {
  ...OWNED,
  namespace: true,
  name: true,
  selector: true,
  refs: true,
  map: true,
};
const CONTROLLER: OptionNames<ControllerOptions> = {
  ...CACHE,
  resource: true,
  machine: true,
  name: true,
  selector: true,
  cleanUpUnmatched: true,
  owns: true,
  watches: true,
  rights: true,
  status: true,
  projection: true,
  fingerprint: true,
  migrate: true,
  commands: true,
  finalizer: true,
  checkpoint: true,
  recheck: true,
  history: true,
  concurrency: true,
};

/** Throws on options that are unknown or do not go together. The message completes "The controller cannot run: …". */
export function checkOptions(options: ControllerOptions, name: string, chart: Chart): void {
  const { resource, checkpoint, history = 0, concurrency = 1 } = options;
  const need = (holds: unknown, otherwise: string): void => {
    if (!holds) throw new Error(otherwise);
  };
  refuseUnknownOptions(options, CONTROLLER, "a controller");
  for (const entry of options.owns ?? [])
    if ("resource" in entry) refuseUnknownOptions(entry, OWNED, "an entry of owns");
  for (const watch of options.watches ?? []) refuseUnknownOptions(watch, WATCH, "a watch");
  need(
    /^[a-z0-9]([-a-z0-9.]{0,61}[a-z0-9])?$/.test(name),
    `its name must be like a host name of up to 63 characters, unlike "${name}"`,
  );
  need(Number.isInteger(history) && history >= 0 && history <= 100, "history must be a whole number from 0 to 100");
  need(Number.isInteger(concurrency) && concurrency > 0, "concurrency must be a whole number from 1 up");
  for (const selector of [options.selector, ...(options.watches ?? []).map((watch) => watch.selector)]) {
    selectorText(selector);
  }
  const aimless = options.watches?.find((watch) => !watch.refs && !watch.map && !watch.name);
  need(
    !aimless,
    `its watch on ${aimless?.resource.kind} needs refs or map, or a name, to tell which resources a change concerns`,
  );

  if (checkpoint === "memory" || checkpoint === "auto") {
    const fragile = [...chart.tasks.values()].find(failsOnResume);
    need(!fragile, `the task "${fragile?.name}" has resume: "fail", which needs a checkpoint in status, not in memory`);
  }
  if (checkpoint !== "memory") {
    need(!resource.builtIn, `${resource.kind} has no room in status for a checkpoint. Set checkpoint: "memory"`);
    need(!options.metadataOnly, 'a metadata-only watch cannot read a checkpoint. Set checkpoint: "memory"');
  }
  need(
    options.fingerprint || resource.apiVersion !== "v1",
    `${resource.kind} has no generation. Say what counts as a change, as in fingerprint: (resource) => resource.metadata.labels`,
  );
}
