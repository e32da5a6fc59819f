import assert from "node:assert/strict";
import { ConfigMap, PersistentVolumeClaim, Pod, Service } from "kubactor";
import type { Simulation } from "kubactor/testing";
import type { ListedMember } from "../etcd.ts";
import { EtcdCluster } from "../resources.ts";

type Objects = Parameters<Parameters<Simulation["invariant"]>[1]>[0];
type Member = ListedMember & { volume?: string };

/**
 * A model of the membership of one etcd cluster. It answers the operator's requests, and follows the Pods to know which
 * members run. Unlike etcd, it allows every change of membership, so that only the operator's own care keeps quorum.
 */
export class EtcdModel {
  /** The names of the voters. `explore` compares this between runs. */
  voters: string[] = [];
  /** How often the leader has been stopped without handing over. */
  elections = 0;
  #members: Member[] = [];
  #running = new Set<Member>();
  #leader: Member | undefined;
  #usedVolumes = new Set<string>();
  #nextId = 1;
  /** Quorum must never be lost while there are at least this many voters. */
  #leastForQuorum = 1;

  /** From now on the test may stop a majority. */
  allowOutage() {
    this.#leastForQuorum = Infinity;
  }

  /** A cluster of one cannot be restarted without an outage. */
  allowOutageOfOne() {
    this.#leastForQuorum = 2;
  }

  /** Takes in the objects as they are now, and throws if the operator has done something unsafe. */
  observe = (objects: Objects) => {
    if (objects.list(EtcdCluster).length === 0) this.#forget();
    this.#running = new Set(objects.list(Pod).flatMap((pod) => this.#run(pod, objects) ?? []));
    const volumes = new Set(objects.list(PersistentVolumeClaim).map(({ metadata }) => metadata.uid));
    for (const { name, volume } of this.#members) {
      assert(!volume || volumes.has(volume), `the volume of ${name} was deleted while it was a member`);
    }
    this.#check();
  };

  fetch = async (url: string, { body }: { body: string }) => {
    const { hostname, pathname } = new URL(url);
    const self = [...this.#running].find(({ peerURLs }) => new URL(peerURLs[0]!).hostname === hostname);
    if (!self) throw new TypeError("fetch failed");
    const answer = this.#answer(self, pathname.slice("/v3/".length), JSON.parse(body));
    this.#check();
    const json = structuredClone(typeof answer === "string" ? { message: answer } : answer);
    return { ok: typeof answer !== "string", json: async () => json };
  };

  #answer(self: Member, method: string, request: any): object | string {
    if (method === "maintenance/status") return { header: { member_id: self.ID }, leader: this.#leader?.ID };
    if (self.isLearner) return "rpc not supported for learner";
    if (method === "cluster/member/list") return { members: this.#members };
    if (!this.#hasQuorum()) return "no leader";
    if (method === "kv/range") return {};
    if (method === "cluster/member/add") {
      if (this.#members.some(({ peerURLs }) => peerURLs[0] === request.peerURLs[0])) return "Peer URLs already exists";
      if (this.#members.some(({ isLearner }) => isLearner)) return "too many learner members in cluster";
      this.#members.push({ ID: String(this.#nextId++), ...request });
      return { members: this.#members };
    }
    const target = this.#members.find(({ ID }) => ID === (request.ID ?? request.targetID));
    if (!target) return "member not found";
    if (method === "cluster/member/remove") {
      this.#members = this.#members.filter((member) => member !== target);
      this.#running.delete(target);
      return {};
    }
    if (!this.#running.has(target)) return "the member is not in sync with the leader";
    if (method === "cluster/member/promote") target.isLearner = false;
    else if (self === this.#leader) this.#leader = target;
    else return "not leader";
    return {};
  }

  /** Returns the member that a Pod runs as, if it is up and has not been removed. */
  #run({ metadata: { name, deletionTimestamp }, status }: Pod, objects: Objects): Member | undefined {
    const isUp = status?.conditions?.some((condition) => condition.type === "Ready" && condition.status === "True");
    const volume = objects.get(PersistentVolumeClaim, name)?.metadata.uid;
    if (!isUp || deletionTimestamp || !volume) return undefined;
    if (this.#usedVolumes.has(volume)) return this.#members.find((member) => member.volume === volume);

    const url = `http://${objects.get(Service, name)?.spec?.clusterIP}:2380`;
    const { state, members = "" } = objects.get(ConfigMap, name)?.data ?? {};
    if (state === "new") {
      assert.equal(this.#nextId, 1, `${name} founded a second cluster`);
      this.#members.push({ ID: String(this.#nextId++), peerURLs: [url] });
    }
    const given = members.split(",").map((entry) => entry.split("=")[1]);
    assert.deepEqual(
      new Set(given),
      new Set(this.#members.map(({ peerURLs }) => peerURLs[0])),
      `${name} has a wrong list of members`,
    );
    const member = this.#members.find(({ peerURLs }) => peerURLs[0] === url);
    assert(member && !member.volume, `${name} started with no data, but not as a new member`);
    assert(state === "new" || member.isLearner, `${name} had a vote before it had started`);
    this.#usedVolumes.add(volume);
    return Object.assign(member, { name, volume });
  }

  /** The cluster has been deleted, so its members may stop, and another may be founded. */
  #forget() {
    this.#members = [];
    this.#nextId = 1;
  }

  #hasQuorum() {
    const voters = this.#members.filter(({ isLearner }) => !isLearner);
    return voters.filter((voter) => this.#running.has(voter)).length * 2 > voters.length;
  }

  #check() {
    const voters = this.#members.filter(({ isLearner }) => !isLearner);
    this.voters = voters.map(({ name = "" }) => name).sort();
    assert(voters.length < this.#leastForQuorum || this.#hasQuorum(), "quorum was lost");
    if (this.#leader && this.#running.has(this.#leader)) return;
    if (this.#leader && this.#members.includes(this.#leader)) this.elections++;
    this.#leader = voters.find((voter) => this.#running.has(voter));
  }
}
