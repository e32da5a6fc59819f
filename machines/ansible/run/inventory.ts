import { join } from "node:path";

// These are Jinja expressions. A play's `connection` keyword is not among the variables when Ansible works out a host's
// shell options.
const DEFAULT_CONNECTION = "'local' if inventory_hostname in ['localhost', '127.0.0.1'] else 'ssh'";
const CONNECTION = `(ansible_connection | default(${DEFAULT_CONNECTION})).split('.') | last`;
const SHELL = "ansible_shell_type | default('powershell' if connection in ['winrm', 'psrp'] else 'sh')";

/**
 * Ansible writes a module's arguments and an `async` task's result below the home folder of a host's user. On this
 * machine that folder may be read-only, and what a stopped run leaves there would stay. So wherever the connection is
 * local, the option names the run's own folder, which TMPDIR holds. Other hosts keep what Ansible's settings say.
 */
function inRunFolder(option: string, filter: string = ""): string {
  const configured = `lookup('kubactor.run.shell_setting', '${option}', ${SHELL})${filter}`;
  return `{% set connection = ${CONNECTION} %}{{ lookup('ansible.builtin.env', 'TMPDIR') if connection == 'local' else ${configured} }}`;
}

/** Ansible looks `~` up in the list of users. A play that makes another host local must get the run's HOME instead. */
const FROM_HOME_VARIABLE = " | regex_replace('^~/', '$HOME/')";

/**
 * Builds the run's own inventory. It has localhost, unless ANSIBLE_INVENTORY gives the hosts. Its variables are set on
 * the group `all`, so any other definition overrides them.
 */
export function buildInventory(env: NodeJS.ProcessEnv): object {
  const localhost = {
    ansible_connection: "local",
    ansible_python_interpreter: env.VIRTUAL_ENV ? join(env.VIRTUAL_ENV, "bin/python3") : "{{ansible_playbook_python}}",
  };
  const vars = {
    ansible_remote_tmp: inRunFolder("remote_tmp", FROM_HOME_VARIABLE),
    ansible_async_dir: inRunFolder("async_dir"),
  };
  return { all: { vars, hosts: env.ANSIBLE_INVENTORY ? {} : { localhost } } };
}
