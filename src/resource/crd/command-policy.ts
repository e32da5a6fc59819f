import type { ResourceDefinition } from "../resource.ts";
import { bindPolicy, type Manifest } from "./admission-policy.ts";

/** The subresource on which each command is a verb. The API server does not serve it: only roles and the policy name it. */
export const COMMANDS_SUBRESOURCE = "commands";

/** What the policy must know about the fields of a kind's status, apart from `command` and `mailbox`. */
export interface CommandFields {
  /** Fields whose value is a command's name. */
  typeFields: readonly string[];
  /** Fields that belong to one command, whatever their value. */
  ownedFields: readonly (readonly [field: string, command: string])[];
  /** Whether a controller reads commands from fields that it does not name. */
  hasUnnamedFields: boolean;
  /** Fields that hold what a command pins or reviews. */
  pinnedFields: readonly string[];
}

interface Validation {
  expression: string;
  message: string;
  messageExpression?: string;
}

const CONTROLLER_FIELDS = ["machine", "phase", "observedGeneration", "conditions"];
const CALLER = "request.userInfo.username";

/**
 * The admission policy and binding that limit a caller who may `patch` a kind's status, but not `update` it, to sending
 * the commands whose verbs it has. They compare the status before and after, so the type of patch makes no difference.
 */
export function buildCommandPolicy(definition: ResourceDefinition, plural: string, fields: CommandFields): Manifest[] {
  const { group } = definition;
  const commands = Object.keys(definition.commands ?? {});
  const resourceRule = {
    apiGroups: [group],
    // Every version has the same status, so no write has to be converted for the policy.
    apiVersions: ["*"],
    resources: [`${plural}/status`],
    operations: ["UPDATE"],
  };
  const validations = [
    ...listStatusValidations(plural),
    {
      expression: `variables.sent.all(name, name in ${toCel(commands)})`,
      message: `There is no such command. The commands are: ${commands.join(", ")}.`,
    },
    // One expression may ask the authorizer only twice, so each command has its own.
    ...commands.map((command) => buildVerbValidation(definition, plural, command, fields)),
  ];
  return bindPolicy(`commands.${plural}.${group}`, {
    failurePolicy: "Fail",
    matchConstraints: { matchPolicy: "Equivalent", resourceRules: [resourceRule] },
    matchConditions: [{ name: "lacks-update", expression: "!authorizer.requestResource.check('update').allowed()" }],
    variables: Object.entries(buildVariables(fields)).map(([name, expression]) => ({ name, expression })),
    validations: validations.map((validation) => ({ ...validation, reason: "Forbidden" })),
  });
}

function buildVariables(fields: CommandFields): Record<string, string> {
  const { typeFields, ownedFields, hasUnnamedFields, pinnedFields } = fields;
  const named = ["command", "mailbox", ...typeFields, ...ownedFields.map(([field]) => field)];
  const isReserved = `field in ${toCel([...CONTROLLER_FIELDS, ...pinnedFields])}`;
  const isUnnamed = `!(field in ${toCel(named)})`;
  const listMappedTypes = (status: string): string =>
    `${toCel(typeFields)}.filter(field, field in variables.changed && field in ${status} && ${status}[field] != '').map(field, ${status}[field])`;
  const listTypes = (status: string, ...lists: string[]): string =>
    [
      ...lists.map((list) => `${list}.map(c, c.type)`),
      ...(typeFields.length > 0 ? [listMappedTypes(status)] : []),
    ].join(" + ");
  const listChangedCommand = (status: string): string =>
    `'command' in variables.changed && has(${status}.command) ? [${status}.command] : []`;
  const listMessages = (status: string): string =>
    `'mailbox' in variables.changed && has(${status}.mailbox) ? ${status}.mailbox : []`;
  return {
    old: "has(oldObject.status) ? oldObject.status : {}",
    new: "has(object.status) ? object.status : {}",
    changed:
      "variables.new.filter(field, !(field in variables.old) || variables.old[field] != variables.new[field]) + variables.old.filter(field, !(field in variables.new))",
    reserved: `variables.changed.filter(field, ${hasUnnamedFields ? isReserved : `${isReserved} || ${isUnnamed}`})`,
    ...(hasUnnamedFields && { unnamed: `variables.changed.exists(field, ${isUnnamed})` }),
    // Each of these two is a list of one command or none.
    oldCommand: listChangedCommand("variables.old"),
    newCommand: listChangedCommand("variables.new"),
    oldMessages: listMessages("variables.old"),
    newMessages: listMessages("variables.new"),
    oldIds: "variables.oldMessages.map(m, m.id)",
    newIds: "variables.newMessages.map(m, m.id)",
    added: "variables.newMessages.filter(m, !(m.id in variables.oldIds))",
    addedIds: "variables.added.map(m, m.id)",
    sent: listTypes("variables.new", "variables.newCommand", "variables.added"),
    // A waiting command that names no sender may be withdrawn by whoever could have sent it.
    withdrawn: listTypes("variables.old", "variables.oldCommand.filter(c, !has(c.by))"),
  };
}

/** The rules that hold whichever verbs the caller has on commands. */
function listStatusValidations(plural: string): Validation[] {
  const lacksUpdate = formatMissingVerb("update", `${plural}/status`);
  return [
    {
      expression: "size(variables.reserved) == 0",
      message: `${lacksUpdate} change this part of status.`,
      messageExpression: `${toCel(`${lacksUpdate} change status.`)} + variables.reserved[0] + '.'`,
    },
    {
      expression: `variables.oldCommand.all(c, !has(c.by) || c.by == ${CALLER})`,
      message: `${lacksUpdate} replace or remove another's command.`,
    },
    {
      expression: `variables.oldMessages.all(m, m.id in variables.newIds || (has(m.by) && m.by == ${CALLER}))`,
      message: `${lacksUpdate} remove a message whose "by" is not its own user name.`,
    },
    {
      expression:
        "variables.newMessages == variables.oldMessages.filter(m, m.id in variables.newIds) + variables.added",
      message: `${lacksUpdate} change a message, its outcome or its place in the mailbox.`,
    },
    {
      expression: "variables.added.all(m, !has(m.outcome) && !has(m.reason))",
      message: `${lacksUpdate} give a message an outcome.`,
    },
    {
      // Senders leave out a repeated id when they write the mailbox, and would be refused for removing it.
      expression: "variables.addedIds.all(id, variables.addedIds.indexOf(id) == variables.addedIds.lastIndexOf(id))",
      message: "Two messages have the same id. Give each its own.",
    },
    {
      expression: `(variables.newCommand + variables.added).all(c, !has(c.by) || c.by == ${CALLER})`,
      message: `The command's "by" is not the caller's user name.`,
      messageExpression: `${toCel(`The command's "by" is not the caller's user name. Set it to `)} + ${CALLER} + ', or leave it out.'`,
    },
  ];
}

function buildVerbValidation(
  { group, scope }: ResourceDefinition,
  plural: string,
  command: string,
  { ownedFields, hasUnnamedFields }: CommandFields,
): Validation {
  const uses = [
    `'${command}' in variables.sent`,
    `'${command}' in variables.withdrawn`,
    ...ownedFields.flatMap(([field, owner]) => (owner === command ? `${toCel(field)} in variables.changed` : [])),
    // An unnamed field could carry any command, so changing one takes every verb.
    ...(hasUnnamedFields ? ["variables.unnamed"] : []),
  ];
  const namespace = scope === "Cluster" ? "" : ".namespace(request.namespace)";
  const target = `authorizer.group('${group}').resource('${plural}').subresource('${COMMANDS_SUBRESOURCE}')${namespace}.name(request.name)`;
  const purpose = hasUnnamedFields ? ", or to change a field that may carry it" : "";
  return {
    expression: `!(${uses.join(" || ")}) || ${target}.check('${command}').allowed()`,
    message: `${formatMissingVerb(command, `${plural}/${COMMANDS_SUBRESOURCE}`)} send or withdraw that command${purpose}.`,
  };
}

/** `findMissingRight` knows a missing right by these words. */
function formatMissingVerb(verb: string, resource: string): string {
  return `The caller lacks the verb ${verb} on ${resource}, which is needed to`;
}

/** JSON's strings, and lists of them, are CEL's too. */
function toCel(value: string | readonly string[]): string {
  return JSON.stringify(value);
}
