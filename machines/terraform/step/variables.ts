import type { RootModule } from "./root-module.ts";
import type { Workshop } from "./workshop.ts";

const COLLECTIONS = ["list", "set", "tuple", "map", "object"];

/**
 * Returns the flags that give a claim's variables, of which a later one wins: its files, its Secrets and then its spec.
 * Values from Secrets go through files, which no list of processes shows. Such a value is a string, unless the code
 * declares its variable as a collection: then it is read as JSON or HCL, as `-var` would.
 */
export function prepareVariables(workshop: Workshop, module: RootModule, types: ReadonlyMap<string, string>): string[] {
  const { varFiles = [], variables, secretVariables } = workshop.order.inputs;
  const isCollection = ([name]: [string, string]): boolean => COLLECTIONS.includes(types.get(name) ?? "");
  const secrets = Object.entries(secretVariables);
  const strings = Object.fromEntries(secrets.filter((entry) => !isCollection(entry)));
  const files = [
    ...varFiles.map((name) => module.locate(name, "spec.varFiles")),
    workshop.write("secret.tfvars.json", JSON.stringify(strings)),
    // An error names the file, and with it the variable.
    ...secrets
      .filter(isCollection)
      .map(([name, value]) =>
        isJson(value)
          ? workshop.write(`secret-${name}.tfvars.json`, `{${JSON.stringify(name)}:\n${value}\n}`)
          : workshop.write(`secret-${name}.tfvars`, `${name} = (\n${value}\n)\n`),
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
