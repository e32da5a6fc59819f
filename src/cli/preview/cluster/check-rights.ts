import pLimit from "p-limit";
import type { Client } from "../../../kube/client/client.ts";
import { hasStatus } from "../../../kube/errors.ts";
import { ServiceAccount } from "../../../resource/built-in.ts";
import type { AnyRight } from "../../../resource/right.ts";
import { buildOwnRbac } from "../../deploy/build-manifests.ts";
import { formatDefaultName, type Release } from "../../deploy/deployable.ts";
import type { Account, PolicyRule } from "../../deploy/rbac.ts";
import type { Report } from "../report/report.ts";

const CONCURRENT_REVIEWS = 8;
const NAME_IT = "Name it with --service-account NAMESPACE/NAME.";

/** What a SubjectAccessReview asks about, apart from its verb. */
interface Target {
  group: string;
  resource: string;
  subresource: string | undefined;
  namespace: string | undefined;
  name: string | undefined;
}

/** Reports each right that `manifests` would grant for this release, and that the deployed account does not have. */
export async function checkRights(
  client: Client,
  release: Release,
  { serviceAccount, namespaces }: { serviceAccount: Account | undefined; namespaces: readonly string[] | undefined },
  report: Report,
): Promise<void> {
  const skip = (why: string): void => report.add({ group: "not-checked", message: `The controller's rights. ${why}` });
  const account = serviceAccount ?? (await findAccount(client, formatDefaultName(release)));
  if (typeof account === "string") return skip(`${account} ${NAME_IT}`);
  const rights = await Promise.all(release.rights.map((right) => withLocation(client, right)));
  const needs = buildOwnRbac({ ...release, rights, flags: {} }, account, namespaces).flatMap(
    ({ metadata, rules = [] }) =>
      (rules as PolicyRule[]).flatMap((rule) =>
        listTargets(rule, metadata.namespace).map((target) => ({ target, verbs: rule.verbs })),
      ),
  );
  const limit = pLimit(CONCURRENT_REVIEWS);
  const check = async ({ target, verbs }: (typeof needs)[number]): Promise<void> => {
    const allowed = await Promise.all(
      verbs.map((verb) => limit(() => isAllowed(client, account, { ...target, verb }))),
    );
    const missing = verbs.filter((_, index) => !allowed[index]);
    if (missing.length === 0) return;
    const message = `${account.namespace}/${account.name} may not ${missing.join(", ")} ${formatTarget(target)}.`;
    report.add({ group: "missing-rights", message });
  };
  try {
    // A caller who may not ask is refused once, and not for each right.
    await isAllowed(client, account, { group: "", resource: "events", verb: "create" });
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
    return skip("You may not create SubjectAccessReviews.");
  }
  await Promise.all(needs.map(check));
}

/** Returns the one account of this name, or else why there is none. */
async function findAccount(client: Client, name: string): Promise<Account | string> {
  try {
    const found = await client.list({ kind: ServiceAccount, name, metadataOnly: true });
    const [namespace, ...others] = found.map(({ metadata }) => metadata.namespace);
    if (!namespace) return `No namespace has a service account ${name}.`;
    return others.length > 0 ? `${found.length} namespaces have a service account ${name}.` : { namespace, name };
  } catch (error) {
    if (!hasStatus(error, 403)) throw error;
    return `You may not list service accounts, to find ${name}.`;
  }
}

/** `manifests` has to guess the plural and scope of some kinds. Here the server can tell them. */
async function withLocation(client: Client, right: AnyRight): Promise<AnyRight> {
  try {
    return { ...right, resource: { ...right.resource, location: await client.locate(right.resource) } };
  } catch (error) {
    if (!hasStatus(error, 404)) throw error;
    return right;
  }
}

function listTargets(
  { apiGroups = [], resources = [], resourceNames }: PolicyRule,
  namespace: string | undefined,
): Target[] {
  return apiGroups.flatMap((group) =>
    resources.flatMap((path) => {
      const [resource = "", subresource] = path.split("/");
      return (resourceNames ?? [undefined]).map((name) => ({ group, resource, subresource, namespace, name }));
    }),
  );
}

async function isAllowed(
  { rest }: Client,
  { namespace, name }: Account,
  resourceAttributes: Partial<Target> & { verb: string },
): Promise<boolean> {
  const user = `system:serviceaccount:${namespace}:${name}`;
  const groups = ["system:serviceaccounts", `system:serviceaccounts:${namespace}`, "system:authenticated"];
  const path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
  const body = { spec: { user, groups, resourceAttributes } };
  return (
    (await rest.request<{ status?: { allowed?: boolean } }>({ method: "POST", path, body })).status?.allowed === true
  );
}

function formatTarget({ group, resource, subresource, namespace, name }: Target): string {
  const what = [[resource, group].filter(Boolean).join("."), subresource].filter(Boolean).join("/");
  return `${what}${name ? ` named ${name}` : ""} in ${namespace ? `the namespace ${namespace}` : "the whole cluster"}`;
}
