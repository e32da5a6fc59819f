// A client for the JSON form of etcd's API, which needs no library. An address is the cluster IP of a member's Service.

export const CLIENT_PORT = 2379;
export const PEER_PORT = 2380;
const TIMEOUT = 3000;

/** A member as etcd lists it. One that has never started has no name. */
export interface ListedMember {
  ID: string;
  name?: string;
  peerURLs: string[];
  isLearner?: boolean;
}

export interface MemberStatus {
  header: { member_id: string };
  leader?: string;
}

export function toPeerUrl(address: string): string {
  return toUrl(address, PEER_PORT);
}

export function toClientUrl(address: string): string {
  return toUrl(address, CLIENT_PORT);
}

/** One member's API. */
export class Etcd {
  readonly address: string;
  readonly #signal: AbortSignal;

  constructor(address: string, signal: AbortSignal) {
    this.address = address;
    this.#signal = signal;
  }

  /** Whether this is a voting member of a quorum. Only such a member can answer a linearizable read. */
  isHealthy(): Promise<boolean> {
    return this.#call("kv/range", { key: btoa("health") }).then(
      () => true,
      () => false,
    );
  }

  async isLeader(): Promise<boolean> {
    const { header, leader } = await this.status();
    return header.member_id === leader;
  }

  status(): Promise<MemberStatus> {
    return this.#call("maintenance/status", {});
  }

  async listMembers(): Promise<ListedMember[]> {
    return (await this.#call<{ members: ListedMember[] }>("cluster/member/list", {})).members;
  }

  /** Resolves to all members, with the new one. */
  async addLearner(peerUrl: string): Promise<ListedMember[]> {
    const body = { peerURLs: [peerUrl], isLearner: true };
    return (await this.#call<{ members: ListedMember[] }>("cluster/member/add", body)).members;
  }

  promote(ID: string): Promise<unknown> {
    return this.#call("cluster/member/promote", { ID });
  }

  remove(ID: string): Promise<unknown> {
    return this.#call("cluster/member/remove", { ID });
  }

  /** Only the leader takes this request. */
  transferLeadership(targetID: string): Promise<unknown> {
    return this.#call("maintenance/transfer-leadership", { targetID });
  }

  async #call<T>(method: string, body: object): Promise<T> {
    const signal = AbortSignal.any([this.#signal, AbortSignal.timeout(TIMEOUT)]);
    const url = `${toClientUrl(this.address)}/v3/${method}`;
    const response = await fetch(url, { method: "POST", body: JSON.stringify(body), signal });
    const answer = (await response.json()) as T & { message?: string };
    if (!response.ok) throw new Error(`etcd at ${this.address} refused ${method}: ${answer.message}`);
    return answer;
  }
}

function toUrl(address: string, port: number): string {
  return `http://${address.includes(":") ? `[${address}]` : address}:${port}`;
}
