import type { defineOperator } from "kubactor";
import { Certificate } from "./certificate/resource.ts";
import { Password, RSAKey, SSHKey } from "./generators/resources.ts";
import { SecretExport } from "./sharing/resources.ts";
import { SecretTemplate } from "./template/resource.ts";

// The controller reads and writes Secrets on behalf of whoever writes a resource. These admission rules check that the
// author has the rights to do the same directly.

type Admission = NonNullable<Parameters<typeof defineOperator>[0]["admission"]>;

/**
 * The API server allows two authorization checks in one expression, and 28 in one policy. So each input's name has a
 * rule of its own, up to this many.
 */
const MOST_NAMED = 20;
const TOKEN_TYPE = "'kubernetes.io/service-account-token'";

/** Returns CEL that checks whether the author has a right in the object's namespace. `name` is CEL too. */
function may(verb: string, target: string, name?: string): string {
  const [resource, subresource] = target.split("/");
  const steps = [
    "authorizer.group('')",
    `resource('${resource}')`,
    subresource && `subresource('${subresource}')`,
    "namespace(request.namespace)",
    name && `name(${name})`,
    `check('${verb}').allowed()`,
  ];
  return steps.filter(Boolean).join(".");
}

/** Returns CEL that checks whether a text contains an expression, whose value only the controller can know. */
function isComputed(text: string): string {
  return `(${text}.contains('$(') || ${text}.contains('{'))`;
}

/** Kubernetes fills a Secret of this type with a token for whichever account it names. */
function tokenRule(field: string, mayBeToken: string): { rule: string; message: string } {
  return {
    rule: `!(${mayBeToken}) || ${may("create", "secrets")}`,
    message: `${field} could make a ServiceAccount's token, so you need the right to create Secrets in this namespace. Ask for it, or write another type.`,
  };
}

const template: Admission[number] = {
  resource: SecretTemplate,
  variables: {
    account: "object.?spec.?serviceAccountName.orValue('')",
    type: "object.?spec.?template.?type.orValue('')",
    names: "object.?spec.?inputResources.orValue([]).map(input, input.ref.name)",
    // With an account, the inputs are read with its rights, and only the right to act as it matters.
    readsAny: `variables.account != '' || ${may("get", "secrets")}`,
  },
  rules: [
    {
      rule: `variables.account == '' || ${may("impersonate", "serviceaccounts", "variables.account")} || ${may("create", "serviceaccounts/token", "variables.account")}`,
      message:
        "You may not act as the ServiceAccount in spec.serviceAccountName. Ask for the right to impersonate it, or to create its token.",
    },
    {
      rule: `variables.readsAny || (size(variables.names) <= ${MOST_NAMED} && !variables.names.exists(name, ${isComputed("name")}))`,
      message: `An input's name is computed, or there are over ${MOST_NAMED} inputs, so you need the right to get all Secrets of this namespace. Ask for it, or name the inputs plainly.`,
    },
    ...Array.from({ length: MOST_NAMED }, (_, index) => ({
      rule: `variables.readsAny || size(variables.names) <= ${index} || ${may("get", "secrets", `variables.names[${index}]`)}`,
      message: `You may not read the Secret that spec.inputResources[${index}] names. Ask for the right to get it.`,
    })),
    tokenRule("spec.template.type", `variables.type == ${TOKEN_TYPE} || ${isComputed("variables.type")}`),
  ],
};

export const admission: Admission = [
  {
    resource: SecretExport,
    rules: [
      {
        rule: may("get", "secrets", "object.metadata.name"),
        message: "You may not read the Secret that this would export. Ask for the right to get it.",
      },
    ],
  },
  template,
  ...[Password, RSAKey, SSHKey, Certificate].map((resource) => ({
    resource,
    rules: [tokenRule("spec.secretTemplate.type", `object.?spec.?secretTemplate.?type.orValue('') == ${TOKEN_TYPE}`)],
  })),
];
