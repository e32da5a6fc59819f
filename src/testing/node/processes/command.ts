import { join } from "node:path";
import type { Pod } from "../../../resource/built-in.ts";
import { type Container, type References, readField } from "./references.ts";
import type { PodContext } from "./run-pod.ts";

type Volumes = PodContext["volumes"];

/** Resolves the command line and environment of each container, and returns the `command` of `runPod`. */
export async function resolveCommands(
  pod: Pod,
  volumes: Volumes,
  references: References,
): Promise<PodContext["command"]> {
  const containers = [...(pod.spec?.containers ?? []), ...(pod.spec?.initContainers ?? [])];
  const commands = new Map<string | undefined, ReturnType<PodContext["command"]>>();
  for (const container of containers) {
    const relocate = createRelocator(container, volumes);
    const env = await resolveEnv(pod, container, references, relocate);
    const args = [...(container.command ?? []), ...(container.args ?? [])].map((arg) => expand(relocate(arg), env));
    commands.set(container.name, { args, env: Object.fromEntries(env) });
  }
  return (name = containers[0]?.name) => {
    const command = commands.get(name);
    if (command) return structuredClone(command);
    throw new Error(
      `The Pod ${pod.metadata.name} has no container ${name}. It has: ${[...commands.keys()].join(", ")}.`,
    );
  };
}

async function resolveEnv(
  pod: Pod,
  container: Container,
  references: References,
  relocate: (text: string) => string,
): Promise<Map<string, string>> {
  const env = new Map<string, string>();
  // A Secret's value is never relocated, since a password may look like a path by chance.
  for (const { prefix = "", configMapRef, secretRef } of container.envFrom ?? []) {
    const settings = configMapRef && (await references.readAll("ConfigMap", configMapRef));
    for (const [key, value] of settings ?? []) env.set(prefix + key, relocate(value.toString()));
    const secrets = secretRef && (await references.readAll("Secret", secretRef));
    for (const [key, value] of secrets ?? []) env.set(prefix + key, value.toString());
  }
  for (const { name, value = "", valueFrom } of container.env ?? []) {
    const { fieldRef, configMapKeyRef, secretKeyRef } = valueFrom ?? {};
    const setting = configMapKeyRef && (await references.read("ConfigMap", configMapKeyRef));
    const secret = secretKeyRef && (await references.read("Secret", secretKeyRef));
    if (!valueFrom) env.set(name, expand(relocate(value), env));
    else if (fieldRef) env.set(name, readField(pod, fieldRef.fieldPath));
    else if (setting) env.set(name, relocate(setting.toString()));
    else if (secret) env.set(name, secret.toString());
  }
  return env;
}

/** Replaces `$(NAME)` as the kubelet does: `$$` stands for `$`, and an unknown name stays as it is. */
function expand(text: string, env: ReadonlyMap<string, string>): string {
  return text.replace(/\$\$|\$\(([^)]*)\)/g, (all, name?: string) =>
    name === undefined ? "$" : (env.get(name) ?? all),
  );
}

/** Returns a function that replaces each mount path that begins a path, as in `--dir=/data/wal` but not `/old/data`. */
function createRelocator({ volumeMounts = [] }: Container, volumes: Volumes): (text: string) => string {
  const folders = new Map(
    volumeMounts.map(({ name, mountPath, subPath = "" }) => [
      mountPath.replace(/\/+$/, ""),
      join(volumes[name] ?? "", subPath),
    ]),
  );
  const paths = [...folders.keys()].filter(Boolean).sort((a, b) => b.length - a.length);
  if (paths.length === 0) return (text) => text;
  const choices = paths.map((path) => path.replace(/\W/g, "\\$&")).join("|");
  const pattern = new RegExp(`(?:(?<![\\w./)}\\]-])|(?<=://))(?:${choices})(?![\\w.-])`, "g");
  return (text) => text.replace(pattern, (path) => folders.get(path) ?? path);
}
