import type { RootModule } from "./root-module.ts";
import type { StepContext } from "../step-context.ts";

const COLLECTIONS = ["list", "set", "tuple", "map", "object"];

/**
 * Returns the flags that pass a claim's variables: from its files, then its Secrets, then its spec. A later one wins.
 * Values from Secrets are passed in files, so that `ps` does not show them. Such a value is a string, unless the code
 * declares its variable as a collection: then it is read as JSON or HCL, as `-var` would.
 */
export function prepareVariables(
  context: StepContext,
  module: RootModule,
  types: ReadonlyMap<string, string>,
): string[] {
  const { varFiles = [], variables, secretVariables } = context.request.inputs;
  const isCollection = ([name]: [string, string]): boolean => COLLECTIONS.includes(types.get(name) ?? "");
  const secrets = Object.entries(secretVariables);
  const strings = Object.fromEntries(secrets.filter((entry) => !isCollection(entry)));
  const files = [
    ...varFiles.map((name) => module.locate(name, "spec.varFiles")),
    context.write("secret.tfvars.json", JSON.stringify(strings)),
    // Each collection gets a file of its own, so that a syntax error names the file and with it the variable.
    ...secrets
      .filter(isCollection)
      .map(([name, value]) =>
        isJson(value)
          ? context.write(`secret-${name}.tfvars.json`, `{${JSON.stringify(name)}:\n${value}\n}`)
          : context.write(`secret-${name}.tfvars`, `${name} = (\n${value}\n)\n`),
      ),
  ];
  return [
    ...files.map((file) => `-var-file=${file}`),
    ...Object.entries(variables).map(([name, value]) => `-var=${name}=${value}`),
  ];
}

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
