import { InvalidArgumentError, Option } from "commander";
import { parseDuration } from "../resource/formats/duration.ts";
import type { LabelSelector } from "../resource/object.ts";
import { parseSelector } from "../resource/selector.ts";
import type { Shard } from "../runtime/scope.ts";

// The values of flags. Commander puts the flag's name before each of these messages.

export interface Address {
  host: string;
  port: number;
}

const MOST_SHARDS = 1000;
/** It leaves room for what is added to make the names of Leases, roles and Pods. */
export const LONGEST_NAME = 45;

function refuse(advice: string): never {
  throw new InvalidArgumentError(advice);
}

function parsePort(text: string): number {
  return /^\d+$/.test(text) && Number(text) <= 65_535 ? Number(text) : refuse("Give a port from 0 to 65535.");
}

export function port(flag: string): Option {
  return new Option(`${flag} <port>`, "the visualizer's port on 127.0.0.1")
    .argParser(parsePort)
    .default(0, "any free one");
}

/** A flag whose value is in milliseconds. */
export function duration(flags: string, description: string, byDefault: string): Option {
  const parse = (text: string): number => {
    const milliseconds = parseDuration(/^[\d.]+$/.test(text) ? `${text}s` : text) ?? -1;
    return milliseconds >= 0 ? milliseconds : refuse("Give a duration such as 500ms, 30s or 1m30s.");
  };
  return new Option(flags, description).argParser(parse).default(parse(byDefault), byDefault);
}

/** Takes what Go takes. */
export function parseBoolean(text: string): boolean {
  if (/^(1|t|true)$/i.test(text)) return true;
  return /^(0|f|false)$/i.test(text) ? false : refuse("Give true or false.");
}

/** In a Pod the kubelet and Prometheus come from outside, and elsewhere nothing should. Kubernetes sets this variable in every Pod. */
function defaultHost(): string {
  return process.env.KUBERNETES_SERVICE_HOST ? "0.0.0.0" : "127.0.0.1";
}

/** `0` is for no server, as in controller-runtime. */
export function parseAddress(text: string): Address | false {
  if (text === "0") return false;
  const [, host, number] = /^\[?(.*?)\]?:(\d+)$/.exec(text) ?? refuse("Give an address such as :8080 or 0.0.0.0:8080.");
  return { host: host || defaultHost(), port: parsePort(number ?? "") };
}

export function parseNamespace(text: string): string {
  return /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/.test(text) ? text : refuse(`"${text}" is not the name of a namespace.`);
}

/** With commas between, or from a repeated flag. An empty value means all, as an unset variable would give. */
export function parseNamespaces(text: string, earlier: string[] = []): string[] {
  const given = text === "" ? [] : text.split(",").map((name) => parseNamespace(name.trim()));
  return [...new Set([...earlier, ...given])];
}

export function parseName(text: string): string {
  const fits = /^[a-z]([-a-z0-9]*[a-z0-9])?$/.test(text) && text.length <= LONGEST_NAME;
  return fits ? text : refuse(`Give up to ${LONGEST_NAME} small letters, digits and hyphens.`);
}

/** It is a label's value, and the name of a Lease. */
export function parseElectionId(text: string): string {
  const fits = /^[a-z0-9]+([-.]+[a-z0-9]+)*$/.test(text.slice(0, 64)) && text.length <= 63;
  return fits ? text : refuse("Give up to 63 small letters, digits, dots and hyphens.");
}

export function parseCount(text: string): number {
  return /^[1-9]\d*$/.test(text) && Number(text) <= MOST_SHARDS
    ? Number(text)
    : refuse(`Give a number from 1 to ${MOST_SHARDS}.`);
}

export function parseShard(text: string): Shard {
  const advice = "Give I/N, where I counts from 0 or is a StatefulSet Pod's name, such as 0/3 or web-0/3.";
  const [, index, count = ""] = /^(?:[^/]*[^/-]-)?(\d+)\/(\d+)$/.exec(text) ?? refuse(advice);
  const shard = { index: Number(index), count: parseCount(count) };
  return shard.index < shard.count ? shard : refuse(`Of ${count} shards, the last is ${shard.count - 1}.`);
}

export function parseLabels(text: string): LabelSelector {
  try {
    return parseSelector(text);
  } catch (error) {
    return refuse((error as Error).message);
  }
}
