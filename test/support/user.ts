import { ClusterRole, ClusterRoleBinding, Role, RoleBinding, ServiceAccount } from "kubactor";
import { unique, type World } from "./world.ts";

/** Creates a user with no rights. Returns its token, and a function that grants it some. */
export async function createUser(world: World) {
  const { namespace } = world;
  await world.create(ServiceAccount, "user");
  const path = `/api/v1/namespaces/${namespace}/serviceaccounts/user/token`;
  const { status } = await world.admin.rest.request<any>({ method: "POST", path, body: { spec: {} } });
  async function grant(group: string, resource: string, verbs: string[], everywhere = false) {
    const name = unique("grant");
    const [role, binding] = everywhere ? [ClusterRole, ClusterRoleBinding] : [Role, RoleBinding];
    await world.create(role, name, { rules: [{ apiGroups: [group], resources: [resource], verbs }] });
    await world.create(binding, name, {
      roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: role.kind, name },
      subjects: [{ kind: "ServiceAccount", name: "user", namespace }],
    });
  }
  return { token: status.token as string, grant };
}
