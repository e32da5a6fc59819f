import { existsSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { condaFetcher } from "../../../src/testing/control-plane/conda.ts";
import { PLATFORM } from "../../../src/testing/control-plane/fetcher.ts";
import { cacheOf, fill, installerOn, pathOf } from "../../../src/testing/control-plane/program.ts";

const PROVIDERS = { archive: "2.8.0", local: "2.9.0" };
const TARGET = PLATFORM.replace("-", "_");

/** The folder that holds these files of conda-forge packages. They are fetched once. */
async function fetchFiles(packages: string[], files: string[]) {
  const { env } = process;
  const folder = join(cacheOf(env), `conda-forge-${packages.join("-").replace(/\W+/g, "-")}-${PLATFORM}`);
  if (existsSync(folder)) return folder;
  const installer = installerOn(pathOf(env));
  if (!installer) throw new Error(`This test needs micromamba, mamba or conda, to fetch ${packages.join(" and ")}.`);
  const options = { env, onProgress: console.error, signal: new AbortController().signal };
  await fill(folder, condaFetcher(installer, packages), (bin) => files.map((file) => join(bin, "..", file)), options);
  return folder;
}

/** The path of a program of exactly this package, whatever PATH has. */
export const fetchProgram = async (name: string, condaPackage: string) =>
  join(await fetchFiles([condaPackage], [`bin/${name}`]), name);

/** Returns a CLI configuration file under which both programs find real providers in `folder`, and ask no registry. */
export async function mirrorProviders(folder: string) {
  const providers = Object.entries(PROVIDERS).map(([name, version]) => ({
    condaPackage: `terraform-provider-${name}=${version}`,
    place: `hashicorp/${name}/${version}/${TARGET}`,
    file: `terraform-provider-${name}_v${version}`,
  }));
  const fetched = await fetchFiles(
    providers.map(({ condaPackage }) => condaPackage),
    providers.map(({ place, file }) => `plugins/registry.terraform.io/${place}/${file}`),
  );
  for (const { place, file } of providers) {
    const target = join(folder, "mirror", "example.com", place);
    mkdirSync(target, { recursive: true });
    symlinkSync(join(fetched, file), join(target, file));
  }
  const config = join(folder, "terraformrc");
  writeFileSync(config, `provider_installation {\n filesystem_mirror {\n path = "${folder}/mirror"\n }\n}\n`);
  return config;
}

/** Has code use the providers of the mirror. */
export const REQUIRED_PROVIDERS = `terraform {
  required_providers {
    archive = { source = "example.com/hashicorp/archive" }
    local   = { source = "example.com/hashicorp/local" }
  }
}\n`;
