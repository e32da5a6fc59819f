import {
  ApiException,
  CoreV1Api,
  CustomObjectsApi,
  KubeConfig,
  type KubernetesObject,
  makeInformer,
} from "@kubernetes/client-node";
import pLimit from "p-limit";
import { GROUP, type Password, PLURAL, secretFor, succeeded, VERSION } from "./writes.ts";

// A plain controller on the official client's informer, with 16 workers. It does not watch its Secrets.

const config = new KubeConfig();
config.loadFromDefault();
const [core, custom] = [config.makeApiClient(CoreV1Api), config.makeApiClient(CustomObjectsApi)];
const kind = { group: GROUP, version: VERSION, plural: PLURAL };
const inTurn = pLimit(16);

async function reconcile(password: Password): Promise<void> {
  const { name, namespace, generation } = password.metadata;
  if (password.status?.observedGeneration === generation) return;
  await core.createNamespacedSecret({ namespace, body: secretFor(password) }).catch((error: unknown) => {
    if (!(error instanceof ApiException && error.code === 409)) throw error;
  });
  await custom.replaceNamespacedCustomObjectStatus({ ...kind, namespace, name, body: succeeded(password) });
}

function enqueue(password: Password): void {
  inTurn(reconcile, password).catch(console.error);
}

const informer = makeInformer<Password & KubernetesObject>(config, `/apis/${GROUP}/${VERSION}/${PLURAL}`, () =>
  custom.listClusterCustomObject(kind),
);
informer.on("add", enqueue);
informer.on("update", enqueue);
informer.on("error", () => setTimeout(() => void informer.start(), 5000));
await informer.start();
