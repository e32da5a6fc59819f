"""Ends the run, and asks the operator for the next one after `time`, a duration such as 30s or 1h30m.

The operator reads `period` from this task's job event, and checks it.
"""

from ansible.module_utils.basic import AnsibleModule


def main() -> None:
    module = AnsibleModule(argument_spec={"time": {"type": "str", "required": True}}, supports_check_mode=True)
    module.exit_json(changed=False, period=module.params["time"])


if __name__ == "__main__":
    main()
