import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PLATFORM } from "../../../src/testing/control-plane/fetcher.ts";
import { fetchFiles } from "../programs/conda.ts";

const PROVIDERS = Object.entries({ archive: "2.8.0", local: "2.9.0" }).map(([name, version]) => ({
  condaPackage: `terraform-provider-${name}=${version}`,
  place: `hashicorp/${name}/${version}/${PLATFORM.replace("-", "_")}`,
  file: `terraform-provider-${name}_v${version}`,
}));

/** Fetches a program from exactly this conda-forge package, whatever is on PATH, and returns its path. */
export const fetchProgram = async (name: string, condaPackage: string) =>
  join(await fetchFiles([condaPackage], [`bin/${name}`]), name);

/** Fetches the providers from conda-forge, and returns the folder that holds them. */
export const fetchProviders = () =>
  fetchFiles(
    PROVIDERS.map(({ condaPackage }) => condaPackage),
    PROVIDERS.map(({ place, file }) => `plugins/registry.terraform.io/${place}/${file}`),
  );

/**
 * Sets up a filesystem mirror of real providers in `folder`. Returns a CLI configuration file that makes OpenTofu and
 * Terraform use that mirror and ask no registry.
 */
export async function mirrorProviders(folder: string) {
  const fetched = await fetchProviders();
  for (const { place, file } of PROVIDERS) {
    const target = join(folder, "mirror", "example.com", place);
    mkdirSync(target, { recursive: true });
    symlinkSync(join(fetched, file), join(target, file));
  }
  const config = join(folder, "terraformrc");
  writeFileSync(config, `provider_installation {\n filesystem_mirror {\n path = "${folder}/mirror"\n }\n}\n`);
  return config;
}

/** The block that makes Terraform code use the providers of the filesystem mirror. */
export const REQUIRED_PROVIDERS = `terraform {
  required_providers {
    archive = { source = "example.com/hashicorp/archive" }
    local   = { source = "example.com/hashicorp/local" }
  }
}\n`;
