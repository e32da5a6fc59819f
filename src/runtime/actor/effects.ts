import type { Logger } from "pino";
import type { Effect } from "../../core/step/checkpoint-draft.ts";
import { toEventDraft } from "../../core/chart/actor-logic.ts";
import { PATH_SEPARATOR } from "../../core/chart/child-actions.ts";
import { withoutUnmovedRegions } from "../../core/checkpoint/history.ts";
import { messageOf } from "../../resource/errors.ts";
import { isRecord, type KubeObject } from "../../resource/object.ts";
import type { Redactor } from "../../resource/redaction/redactor.ts";
import { redactLines } from "../observability/redacting-logger.ts";
import type { ControllerContext } from "../controller-context.ts";

type EffectContext = Pick<ControllerContext, "controller" | "log" | "recorder" | "metrics" | "skipsActions">;

/** The actor whose step had an effect. */
interface EffectSource {
  object: KubeObject;
  logger(): Logger;
  secrets: Redactor;
}

/** Runs one effect of a committed step: a log line, an Event or a custom action. Nothing here can fail the actor. */
export function runEffect(context: EffectContext, effect: Effect, source: EffectSource, isUnchanged: boolean): void {
  const { controller, recorder, metrics } = context;
  const { object, secrets } = source;
  const logger = (): Logger => redactLines(source.logger(), secrets);
  switch (effect.type) {
    case "transition":
    case "child transition": {
      const { event, from, to } = withoutUnmovedRegions(effect.entry);
      const child = effect.type === "transition" ? undefined : effect.path.join(PATH_SEPARATOR);
      const level = isUnchanged ? "debug" : "info";
      // The line of the controller's own machine has only names from the chart, so it needs no redaction.
      if (context.log.isLevelEnabled(level)) {
        (child ? logger() : source.logger())[level]({ event, child }, from ? `${from} → ${to}` : `Started in ${to}`);
      }
      if (effect.type === "child transition") return;
      for (const state of effect.entered) metrics?.transitions.inc({ controller: controller.name, state });
      return;
    }
    case "command": {
      const { type, outcome, reason, by } = effect.outcome;
      const message = `The command ${type}${by ? ` from ${by}` : ""} was ${outcome}${reason ? `: ${reason}` : "."}`;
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
      recorder.record(controller.name, object, secrets.redact(toEventDraft(effect.event)));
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
      if (context.skipsActions) return;
      (async () => effect.run())().catch((error: unknown) =>
        logger().error(`The action ${effect.name} failed: ${messageOf(error)}`),
      );
  }
}
