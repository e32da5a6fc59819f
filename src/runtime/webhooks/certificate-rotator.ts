import { filter, fromEvent, merge, type Subscription, takeUntil } from "rxjs";
import { createListerWatcher, listAndWatch } from "../../kube/cache/list-watch.ts";
import type { Client } from "../../kube/client/client.ts";
import { hasStatus } from "../../kube/errors.ts";
import { atTime } from "../../kube/time.ts";
import type { TlsIdentity } from "../../kube/transport/self-signed.ts";
import { Secret } from "../../resource/built-in.ts";
import type { ObjectName } from "../../resource/object.ts";
import type { RuntimeContext } from "../context.ts";
import { retryWithBackoff } from "../retry-with-backoff.ts";
import { findHost, type WebhookAddress } from "./address.ts";
import { type CaBundles, readCaBundles, type WebhookCaller, writeCaBundles } from "./ca-bundles.ts";
import {
  issueCertificate,
  joinCertificates,
  readCertificates,
  type ServingCertificate,
  type StoredCertificates,
  writeCertificates,
} from "./certificate-secret.ts";

export interface RotatorOptions extends Pick<RuntimeContext, "environment" | "dedupLog" | "stopped"> {
  client: Client;
  address: WebhookAddress;
  secret: ObjectName;
  callers: readonly WebhookCaller[];
  /** How long a certificate is valid, in milliseconds. It is renewed after two thirds of that. */
  lifetime: number;
  /** Is called with the first certificate to serve, and with each that replaces it. */
  serve(this: void, identity: TlsIdentity): void;
}

/** How long an earlier certificate stays trusted, and how long the API servers get to learn of a new one. */
const LONGEST = { overlap: 3_600_000, propagation: 30_000 } as const;
const TOPIC = "webhook certificate";

/**
 * Makes, shares and renews the webhook server's certificate. Every replica runs one, and none leads: they agree through
 * the Secret, which is changed only by compare-and-swap.
 *
 * A renewal fails no request, because it has three steps with a pause between them. The callers are told to trust both
 * certificates, then each replica starts to serve the new one, and then the old one is dropped.
 */
export class CertificateRotator {
  readonly #options: RotatorOptions;
  readonly #host: string;
  #served: ServingCertificate | undefined;
  /** The newest certificate that all callers were seen to trust, and when that was first seen. */
  #trusted: { cert: string; since: number } | undefined;
  #timer: Subscription | undefined;
  #isOutdated: boolean = false;
  #isRunning: boolean = false;

  constructor(options: RotatorOptions) {
    this.#options = options;
    this.#host = findHost(options.address);
  }

  start(): void {
    const { client, environment, secret, callers, stopped } = this.#options;
    const watches = [{ kind: Secret, ...secret }, ...callers].map((query) =>
      listAndWatch(createListerWatcher(client, { ...query, metadataOnly: true }), environment),
    );
    merge(...watches)
      .pipe(
        filter(({ type }) => type === "synced" || type === "changed" || type === "deleted"),
        takeUntil(fromEvent(stopped, "abort")),
      )
      .subscribe({ next: () => void this.#reconcileUntilCurrent(), complete: () => this.#timer?.unsubscribe() });
    void this.#reconcileUntilCurrent();
  }

  async #reconcileUntilCurrent(): Promise<void> {
    const { stopped, dedupLog } = this.#options;
    this.#isOutdated = true;
    if (this.#isRunning) return;
    this.#isRunning = true;
    while (this.#isOutdated && !stopped.aborted) {
      this.#isOutdated = false;
      await retryWithBackoff(this.#options, stopped, TOPIC, "Cannot keep the webhooks' certificate in order", () =>
        this.#reconcile().catch((error: unknown) => {
          if (!hasStatus(error, 409)) throw error;
          this.#isOutdated = true;
        }),
      );
    }
    if (!stopped.aborted) dedupLog.resolved(TOPIC, "The webhooks' certificate is in order now.");
    this.#isRunning = false;
  }

  async #reconcile(): Promise<void> {
    const { client, address, secret, callers, environment, stopped } = this.#options;
    // The callers are read before the Secret. So a bundle never replaces one that was made from a later Secret.
    const read = await Promise.all(callers.map((caller) => readCaBundles(client, caller, address, stopped)));
    const stored = await this.#renewIfDue(await readCertificates(client, secret, stopped), read);
    const current = stored.current as ServingCertificate;
    const bundle = current.cert + stored.retiring;
    const canServe = (one: ServingCertificate | undefined): boolean =>
      one !== undefined && one.isFor(this.#host) && one.expiresAt > environment.wallTime() && bundle.includes(one.cert);
    this.#serve([this.#served, stored.previous].find(canServe) ?? current);

    for (const caller of read) await writeCaBundles(client, caller, bundle, stopped);
    this.#warnOfAbsentCallers(read);
    const now = environment.wallTime();
    if (this.#trusted?.cert !== current.cert) this.#trusted = { cert: current.cert, since: now };
    const overlap = Math.min(LONGEST.overlap, (current.expiresAt - current.issuedAt) / 4);
    const propagation = Math.min(LONGEST.propagation, overlap / 4);
    // A replica that starts late must not begin a wait that outlasts the old certificate.
    const switchAt = Math.min(this.#trusted.since + propagation, current.issuedAt + overlap / 2);
    const dropAt = stored.retiring ? current.issuedAt + overlap : Infinity;
    if (now >= switchAt) this.#serve(current);
    if (now >= dropAt) {
      await writeCertificates(client, secret, { ...stored, previous: undefined, retiring: "" }, stopped);
    }

    const next = Math.min(...[switchAt, dropAt].filter((time) => time > now), findRenewalTime(current));
    this.#timer?.unsubscribe();
    this.#timer = atTime(environment.clock, environment.wallTime, next, () => void this.#reconcileUntilCurrent());
  }

  async #renewIfDue(stored: StoredCertificates, read: readonly CaBundles[]): Promise<StoredCertificates> {
    const { client, secret, lifetime, environment, stopped } = this.#options;
    const { current, resourceVersion } = stored;
    const now = environment.wallTime();
    if (current?.isFor(this.#host) && now < findRenewalTime(current)) return stored;
    // With the earlier hosts kept, two processes that are given different URLs cannot renew in turn for ever.
    const hosts = new Set([this.#host, ...(current?.hosts ?? [])]);
    // If the Secret was deleted, only the callers still know what the other replicas serve.
    const earlier = current ? [current.cert, stored.retiring] : read.flatMap(({ bundles }) => [...bundles.values()]);
    const issued = await issueCertificate([...hosts], now, lifetime);
    const renewed = { resourceVersion, current: issued, previous: current, retiring: joinCertificates(earlier) };
    return writeCertificates(client, secret, renewed, stopped);
  }

  #serve(certificate: ServingCertificate): void {
    if (certificate.cert !== this.#served?.cert) this.#options.serve({ cert: certificate.cert, key: certificate.key });
    this.#served = certificate;
  }

  #warnOfAbsentCallers(read: readonly CaBundles[]): void {
    for (const { kind, name } of read.filter(({ bundles }) => bundles.size === 0)) {
      this.#options.dedupLog.warnOnce(
        `The ${kind.kind} ${name} is missing, or does not point to ${this.#host}, so this process is not called. Apply what kubactor manifests prints, or kubactor crds with the same --webhook-url.`,
      );
    }
  }
}

function findRenewalTime({ issuedAt, expiresAt }: ServingCertificate): number {
  return issuedAt + ((expiresAt - issuedAt) * 2) / 3;
}
