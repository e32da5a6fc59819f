import type { Logger } from "pino";
import type { KubeObject } from "../../resource/object.ts";
import type { TaskArgs } from "../../resource/task.ts";

const READERS: unique symbol = Symbol("readers");
type WithReaders = { [READERS]: { resource(): KubeObject; log(): Logger } };

/**
 * All attempts share these getters. V8 would keep a getter that is written in an object literal until its next full
 * collection, and with it everything that the attempt has touched.
 */
const GETTERS: PropertyDescriptorMap = {
  resource: {
    enumerable: true,
    configurable: true,
    get(this: WithReaders): KubeObject {
      return this[READERS].resource();
    },
  },
  log: {
    enumerable: true,
    configurable: true,
    get(this: WithReaders): Logger {
      return this[READERS].log();
    },
  },
};

/** Completes a task's arguments with the two members that are worked out when they are read. */
export function withGetters(
  args: Omit<TaskArgs<KubeObject>, "resource" | "log">,
  resource: () => KubeObject,
  log: () => Logger,
): TaskArgs<KubeObject> {
  const incomplete: Partial<TaskArgs<KubeObject>> & WithReaders = { ...args, [READERS]: { resource, log } };
  return Object.defineProperties(incomplete, GETTERS) as TaskArgs<KubeObject>;
}
