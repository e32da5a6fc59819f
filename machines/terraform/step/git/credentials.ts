import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { GitSource } from "../protocol.ts";

/**
 * Git runs this command in a shell, so the folder is passed in a variable. It reads nothing from the user's `~/.ssh`.
 */
const SSH_COMMAND = [
  'cd "$KUBACTOR_GIT" && ssh -F /dev/null -i ssh-privatekey',
  "-o UserKnownHostsFile=known_hosts -o GlobalKnownHostsFile=/dev/null -o StrictHostKeyChecking=yes",
  "-o IdentitiesOnly=yes -o IdentityAgent=none -o BatchMode=yes -o ConnectTimeout=60 -o ServerAliveInterval=20",
].join(" ");

/** Writes a source's credentials into `folder`, and returns the environment in which Git uses them. */
export function grantAccess({ url, token, ssh }: GitSource, ca: string | undefined, folder: string): NodeJS.ProcessEnv {
  const write = (name: string, content: string): string => {
    writeFileSync(join(folder, name), content, { mode: 0o600 });
    return join(folder, name);
  };
  const config: [string, string][] = [
    ["http.lowSpeedLimit", "1"],
    ["http.lowSpeedTime", "60"],
  ];
  if (ssh) {
    write("ssh-privatekey", ssh.privateKey);
    write("known_hosts", ssh.knownHosts);
    config.push(["core.sshCommand", SSH_COMMAND], ["ssh.variant", "ssh"]);
  } else {
    const { protocol, host, hostname } = new URL(url);
    // A submodule on the same host is often named by its SSH URL, for which there is no key here.
    for (const prefix of [`git@${hostname}:`, `ssh://git@${hostname}/`]) {
      config.push([`url.${protocol}//${host}/.insteadOf`, prefix]);
    }
    if (token) {
      // Git's own credential store offers the token to this one host, also after a redirect.
      const secret = encodeURIComponent(token);
      const login = host.includes("github") ? `${secret}:x-oauth-basic` : `x-oauth-basic:${secret}`;
      write("credentials", `${protocol}//${login}@${host}\n`);
      config.push(["credential.helper", 'store --file="$KUBACTOR_GIT/credentials"']);
    }
  }
  return {
    KUBACTOR_GIT: folder,
    // This also keeps a submodule from naming a file of the runner, or a command.
    GIT_ALLOW_PROTOCOL: ssh ? "http:https:ssh" : "http:https",
    GIT_TERMINAL_PROMPT: "0",
    GIT_CONFIG_NOSYSTEM: "1",
    ...(ca && { GIT_SSL_CAINFO: write("ca.crt", ca) }),
    GIT_CONFIG_COUNT: String(config.length),
    ...Object.fromEntries(
      config.flatMap(([key, value], index) => [
        [`GIT_CONFIG_KEY_${index}`, key],
        [`GIT_CONFIG_VALUE_${index}`, value],
      ]),
    ),
  };
}
