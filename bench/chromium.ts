import { type Browser, chromium } from "playwright-core";
import { pathOf, which } from "../src/testing/control-plane/program.ts";

const NAMES = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"];

/** The Chromium that `CHROMIUM` names, or else the one on PATH. It looks up no host. */
export function launchChromium(): Promise<Browser> {
  const executablePath = process.env.CHROMIUM ?? NAMES.map((name) => which(name, pathOf(process.env))).find(Boolean);
  if (!executablePath) throw new Error("Chromium is needed. Put it on PATH, or its path in CHROMIUM.");
  const args = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  return chromium.launch({ executablePath, args });
}
