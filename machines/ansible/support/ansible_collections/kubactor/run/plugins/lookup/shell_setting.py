"""Gives a shell option as Ansible's settings have it. The built-in `config` lookup would read the host's variable too."""

from ansible import constants
from ansible.plugins.loader import shell_loader
from ansible.plugins.lookup import LookupBase


class LookupModule(LookupBase):
    def run(self, terms, variables=None, **kwargs):
        option, shell = terms
        # Loading the plugin makes its options known.
        shell_loader.get(shell)
        return [constants.config.get_config_value(option, plugin_type="shell", plugin_name=shell)]
