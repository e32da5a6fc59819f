import { CronText, Duration, defineResource, type ObjectOf, TimeZone } from "kubactor";
import { z } from "zod";

const GROUP = "etcd.example.com";

/** What each member has its own copy of. A change reaches the members one at a time. */
const Template = z.object({
  version: z.string().regex(/^3\.\d+\.\d+$/, "must be a version such as 3.5.21"),
  settings: z
    .object({
      heartbeatMillis: z.int().min(10).default(100),
      electionMillis: z.int().max(50_000).default(1000),
      snapshotCount: z.int().min(1).default(10_000),
    })
    .refine(({ heartbeatMillis, electionMillis }) => electionMillis >= 5 * heartbeatMillis, {
      path: ["electionMillis"],
      message: "must be at least five times heartbeatMillis",
    })
    .prefault({}),
});

const memberFields = {
  ...Template.shape,
  storage: z
    .string()
    .regex(/^\d+(\.\d+)?([KMGTPE]i|[kMGTPE])?$/, "must be a quantity such as 2Gi")
    .default("2Gi")
    .describe("The size of each new volume."),
  deadAfter: Duration.default("5m").describe("How long a member may be down before it counts as dead."),
};

export const EtcdCluster = defineResource({
  group: GROUP,
  version: "v1",
  kind: "EtcdCluster",
  shortNames: ["etcd"],
  spec: z.object({
    size: z
      .int()
      .min(1)
      .max(7)
      .refine((size) => size % 2 === 1, "must be odd, since one more member would survive no more failures"),
    ...memberFields,
    maintenance: z.object({ cron: CronText, duration: Duration, timeZone: TimeZone.optional() }).optional(),
    backups: z.object({ cron: CronText, timeZone: TimeZone.optional() }).optional(),
    restoreFrom: z
      .object({ claim: z.string(), file: z.string().regex(/^\w[\w.-]*$/, "must be the name of a file") })
      .optional()
      .describe("The snapshot that a new cluster starts from, as in another cluster's status.lastBackup."),
  }),
  status: z.object({
    size: z.int(),
    selector: z.string(),
    lastBackup: z.object({ claim: z.string(), file: z.string() }).optional(),
    backupError: z.string().optional(),
  }),
  commands: { Backup: z.undefined() },
  scale: { spec: "spec.size", status: "status.size", selector: "status.selector" },
});

export const EtcdMember = defineResource({
  group: GROUP,
  version: "v1",
  kind: "EtcdMember",
  spec: z.object({ cluster: z.string(), ...memberFields }),
  commands: { Lead: z.undefined() },
});

export type EtcdCluster = ObjectOf<typeof EtcdCluster>;
export type EtcdMember = ObjectOf<typeof EtcdMember>;
