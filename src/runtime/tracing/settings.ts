/** Where spans go. The SDK reads all the other `OTEL_*` variables itself. */
export type ExporterName = "http/protobuf" | "http/json" | "console";

/**
 * Returns no exporter unless the environment names one, or an OTLP endpoint. It throws on a setting that cannot be
 * followed, since the SDK would send to its default address instead.
 */
export function chooseExporters(env: NodeJS.ProcessEnv): ExporterName[] {
  const read = (name: string): string => env[name]?.trim() ?? "";
  const findVariable = (setting: string): string | undefined =>
    [`OTEL_EXPORTER_OTLP_TRACES_${setting}`, `OTEL_EXPORTER_OTLP_${setting}`].find(read);
  if (read("OTEL_SDK_DISABLED").toLowerCase() === "true") return [];
  const endpoint = findVariable("ENDPOINT");
  const names = (read("OTEL_TRACES_EXPORTER") || (endpoint ? "otlp" : "none")).toLowerCase().split(/\s*,\s*/);
  if (names.includes("none")) return [];

  return [...new Set(names)].map((name) => {
    if (name === "console") return name;
    if (name !== "otlp") throw new Error(`OTEL_TRACES_EXPORTER has "${name}". Give otlp, console or none.`);
    // The value is not quoted, since it may hold a password.
    if (endpoint && !/^https?:$/.test(URL.parse(read(endpoint))?.protocol ?? "")) {
      throw new Error(`${endpoint} is not a URL that starts with http:// or https://.`);
    }
    const variable = findVariable("PROTOCOL");
    const protocol = variable ? read(variable).toLowerCase() : "http/protobuf";
    if (protocol === "http/protobuf" || protocol === "http/json") return protocol;
    throw new Error(
      `${variable} is "${protocol}". Give http/protobuf or http/json, and the collector's HTTP port, usually 4318.`,
    );
  });
}
