import { Secret } from "kubactor";
import { and, assign, not, setup } from "xstate";
import { damageIn, momentOf, timeLeft } from "../generators/generated.ts";
import type { CertificateFacts, Finding, Need } from "./examine.ts";
import { Certificate } from "./resource.ts";
import { caMissing, type Tasks } from "./tasks.ts";

const finding = ({ event }: { event: { output: Finding } }): Finding => event.output;
const found = <TGuard extends string>(type: TGuard): { type: TGuard; params: typeof finding } => ({
  type,
  params: finding,
});
const needs =
  (wanted: Need) =>
  (_: unknown, { need }: Finding): boolean =>
    need === wanted;

/** The chart of a Certificate. Every change and timer leads to `Inspecting`, which decides what the Secret needs. */
export const machine = setup({
  types: Certificate.types<CertificateFacts>(),
  actors: {} as Tasks,
  guards: {
    hasCA: ({ context: { resource, dependents } }) =>
      !resource.spec.caRef?.name || dependents.get(Secret, resource.spec.caRef.name) !== undefined,
    noSecret: needs("issue"),
    outdated: needs("renew"),
    periodOver: needs("rotate"),
    hasLostKey: ({ context }) => context.lost !== undefined,
    hasExpired: ({ context }) => context.expired !== undefined,
    mayReplace: ({ context }) => !context.untouchable,
  },
  actions: { note: assign((_, { facts }: Finding) => ({ lost: undefined, expired: undefined, ...facts })) },
  delays: { due: ({ context }) => timeLeft(context) },
}).createMachine({
  context: ({ input }) => input,
  initial: "Inspecting",
  states: {
    Inspecting: {
      id: "inspecting",
      tags: "idempotent",
      on: { "resource.changed": { target: "Inspecting", reenter: true } },
      invoke: {
        src: "inspect",
        input: momentOf,
        onDone: [
          { guard: found("noSecret"), target: "Signing.Issuing" },
          { guard: found("outdated"), target: "Signing.Renewing" },
          { guard: found("periodOver"), target: "Rotating" },
          { target: "Issued", actions: found("note") },
        ],
      },
    },
    Signing: {
      tags: "idempotent",
      initial: "Issuing",
      always: { guard: not("hasCA"), target: "AwaitingCA" },
      on: { "resource.changed": "Inspecting" },
      states: {
        Issuing: { invoke: { src: "issue", input: momentOf, onDone: "#inspecting" } },
        Renewing: { invoke: { src: "renew", input: momentOf, onDone: "#inspecting" } },
      },
    },
    AwaitingCA: {
      tags: "stalled",
      meta: { message: ({ resource }) => caMissing(resource.spec.caRef?.name) },
      always: { guard: "hasCA", target: "Inspecting" },
      on: { "resource.changed": "Inspecting", "dependents.changed": "Inspecting" },
    },
    Issued: {
      initial: "Intact",
      after: { due: "Inspecting" },
      on: {
        "resource.changed": "Inspecting",
        "dependents.changed": "Inspecting",
        Rotate: {
          guard: and(["mayReplace", "hasCA"]),
          target: "Rotating",
          meta: { refusal: "its CA is missing, or its Secret is someone else's or immutable." },
        },
      },
      states: {
        Intact: {
          tags: "ready",
          always: [
            { guard: "hasLostKey", target: "Damaged" },
            { guard: "hasExpired", target: "Expired" },
          ],
        },
        Damaged: { tags: "stalled", meta: { message: damageIn } },
        Expired: { tags: "stalled", meta: { message: ({ expired }) => expired } },
      },
    },
    Rotating: { invoke: { src: "rotate", input: momentOf, onDone: "Inspecting" } },
  },
});
