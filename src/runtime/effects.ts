import type { Logger } from "pino";
import type { Effect } from "../core/draft.ts";
import { messageOf } from "../resource/errors.ts";
import { isRecord, type KubeObject } from "../resource/object.ts";
import type { Stage } from "./services.ts";

/** Runs what waited for a step to settle. `quiet` marks a step that changed nothing. Nothing here can fail the actor. */
export function runEffect(
  stage: Stage,
  effect: Effect,
  object: KubeObject,
  logger: () => Logger,
  quiet: boolean,
): void {
  const { controller, recorder, metrics } = stage;
  switch (effect.type) {
    case "transition": {
      const { event, from, to } = effect.entry;
      const level = quiet ? "debug" : "info";
      if (stage.log.isLevelEnabled(level)) logger()[level]({ event }, from ? `${from} → ${to}` : `Started in ${to}`);
      for (const state of to.split(", ")) metrics?.transitions.inc({ controller: controller.name, state });
      return;
    }
    case "command": {
      const { type, outcome, reason } = effect.outcome;
      const message = `The command ${type} was ${outcome}${reason ? `: ${reason}` : "."}`;
      logger().info(message);
      const accepted = outcome === "accepted";
      recorder.record(controller.name, object, {
        type: accepted ? "Normal" : "Warning",
        reason: accepted ? "CommandAccepted" : "CommandRefused",
        message,
      });
      return;
    }
    case "emit": {
      const { type: reason, message, warning } = effect.event;
      recorder.record(controller.name, object, {
        reason,
        message: String(message ?? reason),
        type: warning ? "Warning" : "Normal",
      });
      return;
    }
    case "log": {
      const { label, value } = effect;
      // A bare `log()` hands over the context and the event, and with them the resource and a task's output.
      const bare = isRecord(value) && isRecord(value.context) && isRecord(value.event);
      if (bare) logger().info({ event: (value.event as { type: string }).type }, label ?? "log");
      else if (typeof value === "string") logger().info(label ? `${label}: ${value}` : value);
      else logger().info({ value }, label ?? "log");
      return;
    }
    case "action":
      (async () => effect.run())().catch((error: unknown) =>
        logger().error(`The action ${effect.name} failed: ${messageOf(error)}`),
      );
  }
}
