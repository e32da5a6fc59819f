import type { ImageReference } from "../../flags/image-reference.ts";
import type { ManifestsFlags } from "../../flags/manifests.ts";
import { formatYaml } from "../../format-objects.ts";
import { PACKAGE } from "../../package.ts";
import { buildManifests, listProtectedRoles } from "../build-manifests.ts";
import type { Deployable } from "../deployable.ts";
import { type Expression, expression, toOperand } from "../expression.ts";
import type { Choices, Settings } from "../settings.ts";
import { explainFixedOption, findFixedOptions, type FixedOption, formatOptionCheck } from "./fixed-options.ts";
import { formatTemplate } from "./format-template.ts";
import { formatCheck, formatHelpers } from "./helpers.ts";
import { buildMonitoring } from "./monitoring.ts";
import { buildOptionArgs, type ChartOption, listOptions } from "./options.ts";
import { buildUninstallCheck, keepDefinitions, keepProtectedRoles } from "./uninstall.ts";
import { buildValues, buildValuesSchema, formatValues, type JsonSchema, referToValues, section } from "./values.ts";

export interface ChartDefaults {
  name: string;
  choices: Choices;
  /** Only the flags of the command line. */
  given: ManifestsFlags;
}

/** The annotation in Chart.yaml that has the version of kubactor which wrote the chart. */
export const GENERATOR_ANNOTATION = "kubactor.dev/version";
const SEMANTIC_VERSION = /^v?((?:(?:0|[1-9]\d*)\.){2}(?:0|[1-9]\d*)(?:-[a-z][-a-z\d]*(?:\.(?:0|[1-9]\d*))?)?)$/i;

/** Returns the text of each file of a chart, by its path. The paths are always the same, so that no old file is left. */
export async function buildChart(deployable: Deployable, defaults: ChartDefaults): Promise<Record<string, string>> {
  const { name, choices, given } = defaults;
  const include = <T>(helper: string): Expression<T> => expression(`(include "${name}.${helper}" $)`);
  const options = listOptions(deployable, given, include("image"));
  const values = referToValues(buildValuesSchema({}));
  const settings: Settings = {
    name: include("name"),
    namespace: expression("$.Release.Namespace"),
    choices: values,
    imageReference: include("image"),
    heapLimit: include<number>("heapLimit"),
    optionArgs: options.flatMap(buildOptionArgs),
    managedBy: expression("$.Release.Service"),
  };
  const { definitions, rbac, workload, webhooks } = buildManifests(deployable, settings);
  const fixed = await findFixedOptions(deployable, settings, options);
  const schema = buildValuesSchema(buildOptionsSchema(options, fixed));
  const setOptions = options.filter(({ value, fromImage }) => value !== undefined && fromImage === undefined);
  const optionValues = Object.fromEntries(setOptions.map(({ key, value }) => [key, value]));
  const format = (manifests: readonly object[]): string => formatTemplate(manifests, `${name}.yaml`);
  return {
    "Chart.yaml": formatYaml([buildChartMetadata(deployable, name)]),
    "values.yaml": formatValues(schema, buildValues(choices, given.image, optionValues)),
    "values.schema.json": `${JSON.stringify(schema, undefined, 2)}\n`,
    "templates/_helpers.tpl": formatHelpers(name),
    "templates/checks.yaml": [formatDigestCheck(given.image), ...fixed.map(formatOptionCheck)].join(""),
    "templates/crds.yaml": format(keepDefinitions(definitions, values)),
    "templates/rbac.yaml": format(keepProtectedRoles(rbac, listProtectedRoles(deployable, settings), values)),
    "templates/workload.yaml": format(workload),
    "templates/webhooks.yaml": format([
      ...webhooks,
      ...buildUninstallCheck(settings, deployable.webhooks?.converted ?? [], values),
    ]),
    "templates/monitoring.yaml": format(buildMonitoring(settings, values)),
  };
}

function buildChartMetadata({ compiled, flags: { image } }: Deployable, name: string): object {
  return {
    apiVersion: "v2",
    name,
    description: `An operator for ${[...new Set(compiled.map(({ resource }) => resource.kind))].join(", ")}`,
    type: "application",
    version: SEMANTIC_VERSION.exec(image.tag)?.[1] ?? "0.1.0",
    appVersion: image.tag || image.digest || "latest",
    annotations: { [GENERATOR_ANNOTATION]: PACKAGE.version },
  };
}

function buildOptionsSchema(options: readonly ChartOption[], fixed: readonly FixedOption[]): JsonSchema {
  const fields = options.map(({ key, schema, fromImage }): [string, JsonSchema] => {
    const sentences = [
      schema.description,
      schema.enum && `One of: ${schema.enum.join(", ")}.`,
      fromImage !== undefined && "If not set, it follows the image.",
      fixed.some((option) => option.key === key) && explainFixedOption(key),
    ];
    const byDefault = fromImage === undefined ? schema.default : undefined;
    return [key, { ...schema, default: byDefault, description: sentences.filter(Boolean).join("\n") || undefined }];
  });
  const required = options.filter(({ isRequired, fromImage }) => isRequired && fromImage === undefined);
  return section(
    "The operator's own options.",
    Object.fromEntries(fields),
    required.map(({ key }) => key),
  );
}

/** Whoever sets another tag expects another image, but the chart's own digest would go on deciding. */
function formatDigestCheck({ tag, digest }: ImageReference): string {
  if (!digest) return "";
  const given = "(toString $.Values.image.tag)";
  return formatCheck(
    `and (eq $.Values.image.digest ${toOperand(digest)}) ${given} (ne ${given} ${toOperand(tag)})`,
    "image.tag was changed, but image.digest still pins the image that the chart was written with. Set image.digest too, or make it empty.",
  );
}
