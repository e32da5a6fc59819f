import { request as requestHttp } from "node:http";
import { request as requestHttps } from "node:https";
import { connect } from "node:net";
import type { Pod } from "../../../resource/built-in.ts";
import type { Container } from "./references.ts";

/** Resolves a port that is given by its number, or by its name in one of the containers. */
export function findPort(containers: readonly Container[], port: number | string): number | undefined {
  if (typeof port === "number") return port;
  return containers.flatMap(({ ports = [] }) => ports).find(({ name }) => name === port)?.containerPort;
}

export function listProbedContainers({ spec }: Pod): Container[] {
  return (spec?.containers ?? []).filter(({ readinessProbe }) => readinessProbe?.httpGet ?? readinessProbe?.tcpSocket);
}

/** Tries a container's readiness probe once. It goes to the Pod's own address, whatever `host` the probe names. */
export function probe(container: Container, host: string): Promise<boolean> {
  const { httpGet, tcpSocket, timeoutSeconds = 1 } = container.readinessProbe ?? {};
  const port = findPort([container], httpGet?.port ?? tcpSocket?.port ?? "");
  const signal = AbortSignal.timeout(timeoutSeconds * 1000);
  return new Promise<boolean>((resolve, reject) => {
    if (port === undefined) return resolve(false);
    if (!httpGet) {
      const socket = connect({ host, port, signal }, () => {
        socket.destroy();
        resolve(true);
      });
      return void socket.on("error", reject);
    }
    const headers = Object.fromEntries((httpGet.httpHeaders ?? []).map(({ name, value }) => [name, value]));
    const path = (httpGet.path ?? "").replace(/^\/?/, "/");
    // The kubelet does not check a probed certificate either.
    const options = { host, port, path, headers, signal, agent: false, rejectUnauthorized: false };
    const request = (httpGet.scheme === "HTTPS" ? requestHttps : requestHttp)(options, (response) => {
      const { statusCode = 0 } = response;
      response.destroy();
      resolve(statusCode >= 200 && statusCode < 400);
    });
    request.on("error", reject).end();
  }).catch(() => false);
}
