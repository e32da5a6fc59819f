import { type Controller, getCompiled } from "../../core/controller.ts";
import type { Finding, KindViolation } from "../../analysis/verify/finding.ts";
import { verifyChart } from "../../analysis/verify/verify.ts";
import { verifyKind } from "../../analysis/verify/verify-kind.ts";
import { KIND_RULES } from "../../analysis/verify/waivers.ts";
import type { LoadedModule } from "../load.ts";
import { createControllersOffline } from "../offline.ts";
import { print } from "../terminal.ts";

/** `kubactor verify`: prints the findings in each controller's chart, and fails if any is not waived. */
export async function verify(modules: readonly LoadedModule[], flags: object): Promise<void> {
  const controllers = await createControllersOffline(modules, flags, true);
  if (controllers.length === 0) throw new Error("These modules give no controller, so there is no chart to check.");

  let total = 0;
  for (const [index, controller] of controllers.entries()) {
    const findings = verifyAmong(controller, controllers, await verifyKind(getCompiled(controller).resource));
    const open = findings.filter(({ waived }) => !waived);
    const waived = findings.filter((finding) => finding.waived);
    total += open.length;
    if (index > 0) print("");
    print(`${controller.name}: ${formatCount(open.length)}${waived.length > 0 ? `, ${waived.length} waived` : ""}`);
    for (const finding of open) print(["", ...formatFinding(finding)].join("\n"));
    if (waived.length > 0) print("");
    for (const finding of waived) print(`  Waived ${formatHeading(finding)}: ${finding.waived}`);
  }
  if (total > 0) {
    throw new Error(
      `${formatCount(total)}. Mend the chart, or waive what is intended with meta: { waive: { "<rule>": "<reason>" } }.`,
    );
  }
}

/** Lists the findings of each controller that are not waived. */
export function listOpenFindings(controllers: readonly Controller[]): [controller: string, open: Finding[]][] {
  return controllers.map((controller) => [
    controller.name,
    verifyAmong(controller, controllers).filter(({ waived }) => !waived),
  ]);
}

/** Formats those findings as lines to print. The result is empty if there are none. */
export function formatOpenFindings(findings: ReturnType<typeof listOpenFindings>): string[] {
  return findings.flatMap(([name, open]) =>
    open.length > 0 ? [`${name}: ${formatCount(open.length)}`, ...open.flatMap(formatFinding)] : [],
  );
}

function verifyAmong(controller: Controller, all: readonly Controller[], ofKind?: readonly KindViolation[]): Finding[] {
  return verifyChart(getCompiled(controller), all.filter((other) => other !== controller).map(getCompiled), ofKind);
}

function formatFinding(finding: Finding): string[] {
  const { problem, fix, route = [] } = finding;
  const path = [route[0]?.from ?? "", ...route.map(({ event, to }) => `--${event}--> ${to}`)].join(" ");
  return [
    `  ${formatHeading(finding)}`,
    `    ${problem}`,
    ...(finding.route && finding.state + path !== "" ? [`    Path: ${path || "the machine starts there"}`] : []),
    `    Fix:  ${fix}`,
  ];
}

function formatHeading({ rule, state, machine }: Finding): string {
  if (KIND_RULES.includes(rule)) return `${rule} in the resource`;
  if (machine !== undefined) return `${rule} in ${state || "the root"} of the child machine ${machine}`;
  return `${rule} in ${state || "the machine's root"}`;
}

function formatCount(findings: number): string {
  return findings === 1 ? "1 finding" : `${findings || "no"} findings`;
}
