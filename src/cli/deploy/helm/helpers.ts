import { MEBIBYTE, UNITS } from "../../flags/quantity.ts";
import { toOperand } from "../expression.ts";
import { HEAP, MEMORY_ADVICE } from "../resources.ts";

/** Formats `_helpers.tpl`. The names begin with the chart's, since Helm shares them between a chart and its subcharts. */
export function formatHelpers(chart: string): string {
  return String.raw`{{/* Prints any value as YAML. Helm would delete the words that are replaced here. */}}
{{- define "${chart}.yaml" -}}
{{- if kindIs "string" . }}{{ quote . | replace "<no value>" "\\x3cno value>" }}{{ else }}{{ toJson . }}{{ end -}}
{{- end }}

{{/* Prints a string as it is, and a number with no exponent. */}}
{{- define "${chart}.text" -}}
{{- if kindIs "string" . }}{{ . }}{{ else }}{{ toJson . }}{{ end -}}
{{- end }}

{{- define "${chart}.name" -}}
{{- .Values.fullnameOverride | default "${chart}" -}}
{{- end }}

{{- define "${chart}.image" -}}
{{- .Values.image.repository -}}
{{- with include "${chart}.text" .Values.image.tag }}:{{ . }}{{ end -}}
{{- with .Values.image.digest }}@{{ . }}{{ end -}}
{{- end }}

{{/* The heap's limit in MiB. It is empty if there is no memory limit, or if extraEnv has NODE_OPTIONS. */}}
{{- define "${chart}.heapLimit" -}}
{{- $limit := ((.Values.resources).limits).memory -}}
{{- range .Values.extraEnv }}{{ if eq .name "NODE_OPTIONS" }}{{ $limit = "" }}{{ end }}{{ end -}}
{{- if $limit -}}
{{- $text := include "${chart}.text" $limit -}}
{{- $unit := regexFind "[A-Za-z]*$" $text -}}
{{- $bytes := mulf (trimSuffix $unit $text) (get ${toOperand(UNITS)} $unit | default 1) -}}
{{- $mebibytes := div (int64 $bytes) ${MEBIBYTE} -}}
{{- if lt $mebibytes ${HEAP.smallestMemoryLimit} }}{{ fail "resources.limits.memory ${MEMORY_ADVICE}" }}{{ end -}}
{{- div (mul (sub $mebibytes ${HEAP.reserved}) ${HEAP.percent}) 100 -}}
{{- end -}}
{{- end }}
`;
}

/** Formats a line of a template that stops Helm with a message if the condition holds. */
export function formatCheck(condition: string, message: string): string {
  return `{{- if ${condition} }}{{ fail ${toOperand(message)} }}{{ end }}\n`;
}
