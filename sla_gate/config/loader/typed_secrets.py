"""Secrets that are typed in a rule file, and not taken from the environment."""

import re

from pydantic import BaseModel, SecretStr

from sla_gate.config.fields.types import Keys, leaves
from sla_gate.config.loader.document import Document

_SHELL_VARIABLE = re.compile(r"\$\{\w+(:?[-?][^}]*)?\}")


def secret_keys(file: BaseModel) -> list[Keys]:
    """Where a validated file has a secret."""
    sections = {name: section for name, section in file if name != "dags"}  # rules have none, and are many
    return [keys for keys, leaf in leaves(sections) if isinstance(leaf, SecretStr)]


def check_no_shell_variables(document: Document, file: BaseModel) -> None:
    """Taken as text, `${TOKEN}` would be a secret that everybody knows."""
    for keys in secret_keys(file):
        if keys in document.scalar_ends and _SHELL_VARIABLE.fullmatch(document.value_at(keys).strip()):
            document.note(keys, "${NAME} is not replaced by a variable; write {env: NAME}")
