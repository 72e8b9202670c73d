"""Which rules apply to which built-in kind."""

from collections.abc import Callable
from typing import NamedTuple

from gitops.validation.field import Field
from gitops.validation.names import Syntax, dns_label_errors, dns_subdomain_errors, path_segment_errors
from gitops.validation.rules import config


class Rules(NamedTuple):
    check: Callable[[Field], None] | None = None
    check_update: Callable[[Field, Field], None] | None = None
    name: Syntax = dns_subdomain_errors


RULES = {
    "ConfigMap": Rules(config.check_config_map, config.check_config_map_update),
    "Secret": Rules(config.check_secret, config.check_secret_update),
    "Namespace": Rules(config.check_namespace, name=dns_label_errors),
    **dict.fromkeys(("Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding"), Rules(name=path_segment_errors)),
}
