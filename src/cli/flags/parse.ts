import { InvalidArgumentError, Option } from "commander";
import { parseDuration } from "../../resource/formats/duration.ts";
import type { LabelSelector } from "../../resource/object.ts";
import { parseSelector } from "../../resource/selector.ts";
import type { Shard } from "../../runtime/scope.ts";

// These functions parse the values of flags. Commander puts the flag's name before each of their error messages.

export interface Address {
  host: string;
  port: number;
}

export const MAX_SHARDS = 1000;
/** This limit leaves room for the suffixes in the names of Leases, roles and Pods. */
export const MAX_NAME_LENGTH = 45;
export const NAME: RegExp = /^[a-z]([-a-z0-9]*[a-z0-9])?$/;
export const NAMESPACE: RegExp = /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/;

function refuse(advice: string): never {
  throw new InvalidArgumentError(advice);
}

function parsePort(text: string): number {
  return /^\d+$/.test(text) && Number(text) <= 65_535 ? Number(text) : refuse("Give a port from 0 to 65535.");
}

export function portOption(flag: string): Option {
  return new Option(`${flag} <port>`, "the visualizer's port on 127.0.0.1")
    .argParser(parsePort)
    .default(0, "any free one");
}

/** Defines a flag that takes a duration, such as `1m30s`, and gives it in milliseconds. A bare number means seconds. */
export function durationOption(flags: string, description: string, byDefault: string): Option {
  const parse = (text: string): number => {
    const milliseconds = parseDuration(/^[\d.]+$/.test(text) ? `${text}s` : text) ?? -1;
    return milliseconds >= 0 ? milliseconds : refuse("Give a duration such as 500ms, 30s or 1m30s.");
  };
  return new Option(flags, description).argParser(parse).default(parse(byDefault), byDefault);
}

/** Accepts the spellings of a boolean that Go's flags accept. */
export function parseBoolean(text: string): boolean {
  if (/^(1|t|true)$/i.test(text)) return true;
  return /^(0|f|false)$/i.test(text) ? false : refuse("Give true or false.");
}

/**
 * In a Pod, the kubelet and Prometheus connect from outside, so all interfaces are used. Elsewhere only loopback is.
 * Kubernetes sets this variable in every Pod.
 */
function defaultHost(): string {
  return process.env.KUBERNETES_SERVICE_HOST ? "0.0.0.0" : "127.0.0.1";
}

/** Parses `[host]:port`. As in controller-runtime, `0` turns the server off. */
export function parseAddress(text: string): Address | false {
  if (text === "0") return false;
  const [, host, number] = /^\[?(.*?)\]?:(\d+)$/.exec(text) ?? refuse("Give an address such as :8080 or 0.0.0.0:8080.");
  return { host: host || defaultHost(), port: parsePort(number ?? "") };
}

/** Parses `https://HOST:PORT`, and returns it with no slash at the end. */
export function parseWebhookUrl(text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  const isPlain = url?.protocol === "https:" && url.href === `${url.origin}/` && url.port !== "0";
  return isPlain ? url.origin : refuse("Give a host and a port, as in https://10.0.0.5:9443.");
}

export function parseServiceName(text: string): string {
  return /^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$/.test(text) ? text : refuse(`"${text}" is not the name of a Service.`);
}

export function parseNamespace(text: string): string {
  return NAMESPACE.test(text) ? text : refuse(`"${text}" is not the name of a namespace.`);
}

/**
 * Parses namespaces that are separated by commas, or given by a repeated flag. An empty value, such as an unset
 * variable gives, means all namespaces.
 */
export function parseNamespaces(text: string, earlier: string[] = []): string[] {
  const given = text === "" ? [] : text.split(",").map((name) => parseNamespace(name.trim()));
  return [...new Set([...earlier, ...given])];
}

export function parseServiceAccount(text: string): { namespace: string; name: string } {
  const [, namespace = "", name = ""] =
    /^([^/]+)\/([a-z0-9](?:[-a-z0-9.]{0,251}[a-z0-9])?)$/.exec(text) ??
    refuse("Give its namespace and its name, as in operators/website-operator.");
  return { namespace: parseNamespace(namespace), name };
}

export function parseName(text: string): string {
  const fits = NAME.test(text) && text.length <= MAX_NAME_LENGTH;
  return fits ? text : refuse(`Give up to ${MAX_NAME_LENGTH} small letters, digits and hyphens.`);
}

/** The id must be valid both as a label's value and as the name of a Lease. */
export function parseElectionId(text: string): string {
  const fits = /^[a-z0-9]+([-.]+[a-z0-9]+)*$/.test(text.slice(0, 64)) && text.length <= 63;
  return fits ? text : refuse("Give up to 63 small letters, digits, dots and hyphens.");
}

export function parseCount(text: string): number {
  return /^[1-9]\d*$/.test(text) && Number(text) <= MAX_SHARDS
    ? Number(text)
    : refuse(`Give a number from 1 to ${MAX_SHARDS}.`);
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
