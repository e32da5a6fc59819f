import { Secret } from "kubactor";
import { and, assign, not, setup } from "xstate";
import { describeLostKeys, secretTaskInput, timeUntilDue } from "../generators/generated-secret.ts";
import type { CertificateContext, CertificateInspection, CertificateNeed } from "./inspect.ts";
import { Certificate } from "./resource.ts";
import { describeMissingCA, type CertificateTasks } from "./tasks.ts";

const readInspection = ({ event }: { event: { output: CertificateInspection } }): CertificateInspection => event.output;
const withInspection = <TGuard extends string>(type: TGuard): { type: TGuard; params: typeof readInspection } => ({
  type,
  params: readInspection,
});
const needs =
  (wanted: CertificateNeed) =>
  (_: unknown, { need }: CertificateInspection): boolean =>
    need === wanted;

/** The chart of a Certificate. Every change and timer leads to `Inspecting`, which decides what the Secret needs. */
export const machine = setup({
  types: Certificate.types<CertificateContext>(),
  actors: {} as CertificateTasks,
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
  actions: {
    recordInspection: assign((_, { record }: CertificateInspection) => ({
      lost: undefined,
      expired: undefined,
      ...record,
    })),
  },
  delays: { due: ({ context }) => timeUntilDue(context) },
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
        input: secretTaskInput,
        onDone: [
          { guard: withInspection("noSecret"), target: "Signing.Issuing" },
          { guard: withInspection("outdated"), target: "Signing.Renewing" },
          { guard: withInspection("periodOver"), target: "Rotating" },
          { target: "Issued", actions: withInspection("recordInspection") },
        ],
      },
    },
    Signing: {
      tags: "idempotent",
      initial: "Issuing",
      always: { guard: not("hasCA"), target: "AwaitingCA" },
      on: { "resource.changed": "Inspecting" },
      states: {
        Issuing: { invoke: { src: "issue", input: secretTaskInput, onDone: "#inspecting" } },
        Renewing: { invoke: { src: "renew", input: secretTaskInput, onDone: "#inspecting" } },
      },
    },
    AwaitingCA: {
      tags: "stalled",
      meta: { message: ({ resource }) => describeMissingCA(resource.spec.caRef?.name) },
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
        Damaged: { tags: "stalled", meta: { message: describeLostKeys } },
        Expired: { tags: "stalled", meta: { message: ({ expired }) => expired } },
      },
    },
    Rotating: { invoke: { src: "rotate", input: secretTaskInput, onDone: "Inspecting" } },
  },
});
