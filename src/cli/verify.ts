import { type Controller, getCompiled } from "../core/controller.ts";
import type { Finding } from "../analysis/verify/finding.ts";
import { verifyChart } from "../analysis/verify/verify.ts";
import type { Loaded } from "./load.ts";
import { controllersOffline } from "./offline.ts";
import { print } from "./terminal.ts";

export async function verify(modules: readonly Loaded[], flags: object): Promise<void> {
  const controllers = await controllersOffline(modules, flags, true);
  if (controllers.length === 0) throw new Error("These modules give no controller, so there is no chart to check.");

  let total = 0;
  for (const [index, controller] of controllers.entries()) {
    const findings = verifyChart(getCompiled(controller));
    const open = findings.filter(({ waived }) => !waived);
    const waived = findings.filter((finding) => finding.waived);
    total += open.length;
    if (index > 0) print("");
    print(`${controller.name}: ${counted(open.length)}${waived.length > 0 ? `, ${waived.length} waived` : ""}`);
    for (const finding of open) print(["", ...linesOf(finding)].join("\n"));
    if (waived.length > 0) print("");
    for (const finding of waived) print(`  Waived ${headingOf(finding)}: ${finding.waived}`);
  }
  if (total > 0) {
    throw new Error(
      `${counted(total)}. Mend the chart, or waive what is intended with meta: { waive: { "<rule>": "<reason>" } }.`,
    );
  }
}

/** The findings that are not waived, ready to print. It is empty if there are none. */
export function findingLines(controllers: readonly Controller[]): string[] {
  return controllers.flatMap((controller) => {
    const open = verifyChart(getCompiled(controller)).filter(({ waived }) => !waived);
    return open.length > 0 ? [`${controller.name}: ${counted(open.length)}`, ...open.flatMap(linesOf)] : [];
  });
}

function linesOf(finding: Finding): string[] {
  const { problem, fix, route = [] } = finding;
  const path = [route[0]?.from ?? "", ...route.map(({ event, to }) => `--${event}--> ${to}`)].join(" ");
  return [
    `  ${headingOf(finding)}`,
    `    ${problem}`,
    ...(finding.route && finding.state + path !== "" ? [`    Path: ${path || "the machine starts there"}`] : []),
    `    Fix:  ${fix}`,
  ];
}

function headingOf({ rule, state }: Finding): string {
  return `${rule} in ${state || "the machine's root"}`;
}

function counted(findings: number): string {
  return findings === 1 ? "1 finding" : `${findings || "no"} findings`;
}
