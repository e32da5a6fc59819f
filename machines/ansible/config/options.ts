import { availableParallelism } from "node:os";
import { z } from "zod";
import { duration } from "./duration.ts";

const DAY = 86_400_000;
const port = z.int().min(0).max(65_535);

/** The flags of the Ansible operator. */
export const options = z.object({
  watchesFile: z.string().optional().describe("Maps kinds to playbooks and roles; ./watches.yaml unless given."),
  reconcilePeriod: duration.prefault("10h").describe("The time between runs, unless a watch or an annotation sets it."),
  runTimeout: duration
    .refine((timeout) => timeout > 0 && timeout <= 7 * DAY, "must be above 0 and at most 168h")
    .prefault("1h")
    .describe("How long one run may take."),
  maxConcurrentReconciles: z
    .int()
    .min(1)
    .default(availableParallelism)
    .describe("How many runs of one kind go on at once."),
  ansibleVerbosity: z.int().min(0).max(7).default(2).describe("How many times Ansible gets -v."),
  ansibleLogEvents: z
    .string()
    .toLowerCase()
    .pipe(z.enum(["nothing", "tasks", "everything"]))
    .prefault("tasks")
    .describe("Which job events are logged: nothing, tasks or everything."),
  ansibleRolesPath: z.string().optional().describe("In place of ANSIBLE_ROLES_PATH."),
  ansibleCollectionsPath: z.string().optional().describe("In place of ANSIBLE_COLLECTIONS_PATH."),
  ansibleArgs: z.string().optional().describe("Further arguments for ansible-playbook."),
  artifactsDir: z.string().optional().describe("Keep ansible-runner's artifacts here. They may hold secrets."),
  injectOwnerRef: z.boolean().default(true).describe("Make a resource the owner of what its playbook creates."),
  legacyStatus: z.boolean().default(true).describe("Write phase, the counts and their history beside the conditions."),
  proxyPort: port.default(0).describe("The API proxy's port on 127.0.0.1; 0 for any free one."),
  playbookMetricsPort: port.default(5050).describe("Where playbooks post metrics on 127.0.0.1, if metrics are served."),
});

export type AnsibleOptions = z.output<typeof options>;
