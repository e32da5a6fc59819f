import { type Kube, Service } from "kubactor";
import { familyOf } from "../plan/address.ts";
import type { EndpointsPlan } from "../plan/plan.ts";
import { LABEL, NOT_A_LABEL } from "../plan/ports.ts";
import type { ClusterEndpoint } from "../resource.ts";

/** Lets the operator adopt a Service. It is on the Service, so only someone who may edit that can hand it over. */
const ADOPT = "kubactor.dev/adopt";
/** Labels and annotations that describe the ClusterEndpoint itself, and are not copied to its Service. */
const NOT_COPIED = /^(kubectl\.kubernetes\.io|applyset\.kubernetes\.io|kubactor\.dev)\//;

export function hasAdoptAnnotation({ metadata }: Service): boolean {
  return metadata.annotations?.[ADOPT] === "true";
}

/** Whether the Service belongs to someone else and may not be adopted. */
export async function isForeignService(kube: Kube, service: Service): Promise<boolean> {
  if (await kube.isOurs(service)) return false;
  const isControlled = service.metadata.ownerReferences?.some(({ controller }) => controller) === true;
  // Turning such a Service into a ClusterIP would release its node ports and the address of its load balancer.
  const isExposed = service.spec?.type === "NodePort" || service.spec?.type === "LoadBalancer";
  return !hasAdoptAnnotation(service) || isControlled || isExposed || service.spec?.selector !== undefined;
}

export function copiedMetadata({
  metadata,
}: ClusterEndpoint): Record<"labels" | "annotations", Record<string, string>> {
  const copy = (all: Record<string, string> = {}): Record<string, string> =>
    Object.fromEntries(Object.entries(all).filter(([key]) => !NOT_COPIED.test(key)));
  return { labels: copy(metadata.labels), annotations: copy(metadata.annotations) };
}

/** Makes the Service match the resource. If it cannot, it throws an error whose message is meant for status. */
export async function syncService(kube: Kube, resource: ClusterEndpoint, plan: EndpointsPlan): Promise<void> {
  const { name } = resource.metadata;
  if (!LABEL.test(name)) throw new Error(`metadata.name: ${NOT_A_LABEL}, since it also names the Service`);
  const live = await kube.get(Service, name);
  if (live && (await isForeignService(kube, live))) {
    throw new Error(
      `Service ${name} is someone else's, so it is left alone. Remove it, or if it has no selector, controller, node port or load balancer, hand it over with the annotation ${ADOPT}=true.`,
    );
  }
  const wantsHeadless = resource.spec.clusterIP === "None";
  const isHeadless = live ? live.spec?.clusterIP === "None" : wantsHeadless;
  if (plan.ports.length === 0 && !isHeadless) throw new Error("spec.ports: a Service needs at least one valid port");

  const ports = plan.ports.map((port) => ({ ...port, name: port.name || undefined }));
  if (live && hasAdditions(live, plan)) {
    await kube.patch(Service, name, { metadata: { uid: live.metadata.uid }, spec: { ports, selector: null } });
  }
  const hasIPv6 = plan.targets.some(({ host }) => familyOf(host) === "IPv6");
  const spec = {
    type: "ClusterIP",
    sessionAffinity: "None",
    clusterIP: isHeadless ? "None" : undefined,
    ipFamilyPolicy: hasIPv6 ? "PreferDualStack" : undefined,
    ports,
  };
  await kube.apply(Service, { metadata: { name, ...copiedMetadata(resource) }, spec }, { adopt: true, inherit: true });
  if (isHeadless !== wantsHeadless) {
    throw new Error(
      "spec.clusterIP: a Service cannot become headless or stop being so. Delete it to have it made anew.",
    );
  }
}

/**
 * Whether someone has added a selector or a port to the Service. An apply would keep these, but they change where
 * traffic goes, so they have to be removed.
 */
function hasAdditions({ spec = {} }: Service, plan: EndpointsPlan): boolean {
  const wanted = new Set(plan.ports.map(({ port, protocol }) => `${port}/${protocol}`));
  return (
    spec.selector !== undefined || (spec.ports ?? []).some(({ port, protocol }) => !wanted.has(`${port}/${protocol}`))
  );
}
