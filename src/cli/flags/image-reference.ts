import { InvalidArgumentError } from "commander";

/** The parts of `repository:tag@digest`. A part that is absent is empty. */
export interface ImageReference {
  repository: string;
  tag: string;
  digest: string;
}

// Helm checks a chart's values with these patterns too, so they keep to what Go's regular expressions have.
const HOST = String.raw`([a-zA-Z0-9][-a-zA-Z0-9.]*|\[[0-9a-fA-F:]+\])(:\d+)?`;
const PATH_PART = "[a-z0-9]([-a-z0-9._]*[a-z0-9])?";
export const REPOSITORY: RegExp = new RegExp(`^(${HOST}/)?${PATH_PART}(/${PATH_PART})*$`);
export const TAG: RegExp = /^(\w[-\w.]{0,127})?$/;
export const DIGEST: RegExp = /^(sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128})?$/;
const MAX_REPOSITORY_LENGTH = 255;

export function parseImage(text: string): ImageReference {
  const [, name = "", digest = ""] = /^([^@]*)(?:@(.+))?$/s.exec(text) ?? [];
  // A colon before the last slash is that of a registry's port.
  const [, repository = name, tag = ""] = /^(.*):([^:/]+)$/s.exec(name) ?? [];
  if (repository.length > MAX_REPOSITORY_LENGTH || !REPOSITORY.test(repository) || !TAG.test(tag)) {
    throw new InvalidArgumentError(
      "Give NAME, NAME:TAG, NAME@DIGEST or NAME:TAG@DIGEST, such as example.com/operator:1.0.",
    );
  }
  if (!DIGEST.test(digest)) throw new InvalidArgumentError("A digest is sha256: and 64 small hexadecimal digits.");
  return { repository, tag, digest };
}

export function formatImage({ repository, tag, digest }: ImageReference): string {
  return `${repository}${tag && `:${tag}`}${digest && `@${digest}`}`;
}
