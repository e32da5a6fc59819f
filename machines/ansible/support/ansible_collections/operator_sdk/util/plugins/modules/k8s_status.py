"""Writes the status of an object: merges `status` into it, and `conditions` by their type.

With `replace` they become the whole status. A list that already has all the given items is left as it is, unless
`replace_lists` is set. It connects as the modules of kubernetes.core do.
"""

from __future__ import annotations

import copy
from datetime import datetime, timezone
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible_collections.kubernetes.core.plugins.module_utils.args_common import AUTH_ARG_SPEC
from ansible_collections.kubernetes.core.plugins.module_utils.k8s.client import get_api_client

ATTEMPTS = 5
ARGUMENTS = {
    "api_version": {"default": "v1", "aliases": ["api", "version"]},
    "kind": {"required": True},
    "name": {"required": True},
    "namespace": {},
    "status": {"type": "dict", "default": {}},
    "conditions": {"type": "list", "elements": "dict", "default": []},
    "replace": {"type": "bool", "default": False, "aliases": ["force"]},
    "replace_lists": {"type": "bool", "default": False},
}


def checked(condition: dict) -> dict:
    # YAML reads an unquoted True as a boolean.
    status = str(condition.get("status"))
    if not condition.get("type") or status not in ("True", "False", "Unknown"):
        raise ValueError("each condition needs a type, and the status True, False or Unknown")
    return {**condition, "status": status}


def with_conditions(stored: list, given: list, keep_others: bool) -> list:
    before = {condition.get("type"): condition for condition in stored}
    after = dict(before) if keep_others else {}
    now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
    for condition in map(checked, given):
        old = before.get(condition["type"], {})
        since = old.get("lastTransitionTime", now) if old.get("status") == condition["status"] else now
        after[condition["type"]] = {"lastTransitionTime": since, **condition}
    return list(after.values())


def holds(stored: Any, wanted: Any, exact_lists: bool) -> bool:
    if isinstance(stored, dict) and isinstance(wanted, dict):
        return all(holds(stored.get(key), value, exact_lists) for key, value in wanted.items())
    if isinstance(stored, list) and isinstance(wanted, list) and not exact_lists:
        return all(item in stored for item in wanted)
    return stored == wanted


def write(resource: Any, params: dict, check_mode: bool) -> dict:
    place = {"name": params["name"], "namespace": params["namespace"]}
    found = resource.get(**place).to_dict()
    stored = found.get("status") or {}
    status = dict(params["status"])
    conditions = params["conditions"] or status.get("conditions")
    if conditions:
        status["conditions"] = with_conditions(stored.get("conditions") or [], conditions, not params["replace"])

    if params["replace"]:
        # The operator's checkpoint is not the playbook's to replace.
        status.update({key: stored[key] for key in ["machine"] if key in stored})
    changed = status != stored if params["replace"] else not holds(stored, status, params["replace_lists"])
    if check_mode or not changed:
        return {"changed": changed, "result": found}

    if params["replace"]:
        written = resource.status.replace(body={**found, "status": status}, **place)
    else:
        patch = {"metadata": {"resourceVersion": found["metadata"]["resourceVersion"]}, "status": status}
        written = resource.status.patch(body=patch, content_type="application/merge-patch+json", **place)
    return {"changed": True, "result": written.to_dict()}


def update(params: dict, check_mode: bool) -> dict:
    if params["conditions"] and params["status"].get("conditions"):
        raise ValueError("give conditions in status or in conditions, not in both")
    client = get_api_client(**{key: params[key] for key in AUTH_ARG_SPEC})
    resource = client.resource(params["kind"], params["api_version"])
    if "status" not in resource.subresources:
        raise ValueError("its kind has no status subresource")
    for _ in range(ATTEMPTS - 1):
        try:
            return write(resource, params, check_mode)
        except Exception as error:
            if getattr(error, "status", None) != 409:
                raise
    return write(resource, params, check_mode)


def main() -> None:
    module = AnsibleModule(argument_spec={**copy.deepcopy(AUTH_ARG_SPEC), **ARGUMENTS}, supports_check_mode=True)
    params = module.params
    try:
        result = update(params, module.check_mode)
    except Exception as error:
        cause = error.summary() if hasattr(error, "summary") else error
        module.fail_json(msg=f"Cannot write the status of {params['kind']} {params['name']}: {cause}")
    module.exit_json(**result)


if __name__ == "__main__":
    main()
