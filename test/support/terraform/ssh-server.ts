import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { userInfo } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { onTestFinished } from "vitest";
import { pathOf, which } from "../../../src/testing/control-plane/program.ts";

/** OpenSSH's own server on loopback. It lets one key in as the current user, to run Git and nothing else. */
export async function startSshServer(folder: string) {
  const sshd = which("sshd", [...pathOf(process.env), "/usr/sbin"]);
  if (!sshd) throw new Error("This test needs sshd. Install OpenSSH's server.");
  // As root, it insists on the empty folder that its service would make.
  if (process.getuid?.() === 0) mkdirSync("/run/sshd", { recursive: true });
  const makeKey = (name: string) => {
    const file = join(folder, name);
    execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", file]);
    return { file, secret: readFileSync(file, "utf8"), open: readFileSync(`${file}.pub`, "utf8") };
  };
  const [host, user, stranger] = [makeKey("host"), makeKey("user"), makeKey("stranger")];
  const config = join(folder, "sshd_config");
  const settings = [
    `HostKey ${host.file}`,
    `AuthorizedKeysFile ${user.file}.pub`,
    "AuthenticationMethods publickey",
    "StrictModes no",
    "DisableForwarding yes",
    'ForceCommand git-shell -c "$SSH_ORIGINAL_COMMAND"',
  ];
  writeFileSync(config, settings.join("\n"));
  const server = createServer((socket) => {
    const child = spawn(sshd, ["-i", "-f", config], { stdio: ["pipe", "pipe", "ignore"] });
    pipeline(socket, child.stdin, () => {});
    pipeline(child.stdout, socket, () => {});
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const { port } = server.address() as AddressInfo;
  return {
    origin: `ssh://${userInfo().username}@127.0.0.1:${port}`,
    privateKey: user.secret,
    knownHosts: `[127.0.0.1]:${port} ${host.open}`,
    otherKnownHosts: `[127.0.0.1]:${port} ${stranger.open}`,
  };
}
