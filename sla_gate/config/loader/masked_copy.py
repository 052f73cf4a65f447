"""A rule file without its comments, and with a mask in place of each secret."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

import yaml
from pydantic import BaseModel

from sla_gate.config import lost_secrets
from sla_gate.config.fields.types import Keys
from sla_gate.config.loader.document import Document
from sla_gate.config.loader.files import Stamp
from sla_gate.config.loader.typed_secrets import secret_keys
from sla_gate.redaction import MASK, redact

_OPTIONAL = (".app_token", ".api_key", ".runbook", "heartbeat_url")  # the rest works without these


@dataclass(frozen=True)
class MaskedCopy:
    text: str  # every value is on its original line
    names: dict[str, str]  # the key of each secret, by its mask
    stamp: Stamp = None  # of the file that was copied

    @classmethod
    def of(cls, document: Document, file: BaseModel, stamp: Stamp) -> "MaskedCopy":
        secret_at = {document.scalar_ends[keys]: keys for keys in _secret_keys(document, file)}
        text, parts, names, done = document.text, [], dict[str, str](), 0
        for start, end in _scalars(text):
            written = text[start:end]
            if keys := secret_at.get(end):
                mask = f"{MASK}{len(names)}"
                names[mask] = ".".join(key for key in keys if isinstance(key, str))
                written = json.dumps(mask) + "\n" * written.count("\n")
            parts += [_without_comments(text[done:start]), written]
            done = end
        return cls("".join(parts) + _without_comments(text[done:]), names, stamp)

    def with_placeholders(self) -> str:
        """A text that loads."""
        text = self.text
        for mask, name in self.names.items():
            value = None if name.endswith(_OPTIONAL) else lost_secrets.placeholder()
            text = text.replace(json.dumps(mask), json.dumps(value))
        return text


def _secret_keys(document: Document, file: BaseModel) -> Iterator[Keys]:
    declared = {*secret_keys(file), ("airflow", "token_command")}
    for keys in document.scalar_ends:
        if keys in declared or keys[:-1] in declared or _looks_secret(keys, document.value_at(keys)):
            yield keys


def _looks_secret(keys: Keys, value: object) -> bool:
    """A link, or a gate's conf, may hold a credential too."""
    if not (isinstance(value, str) and ("conf" in keys or "://" in value)):
        return False
    written = f"{keys[-1]}={value}"
    return redact(written) != written


def _scalars(text: str) -> Iterator[tuple[int, int]]:
    """Where each starts and ends."""
    for token in yaml.scan(text, yaml.CSafeLoader):
        if isinstance(token, yaml.ScalarToken) and token.start_mark and token.end_mark:
            yield token.start_mark.index, token.end_mark.index


def _without_comments(between_scalars: str) -> str:
    """A comment may hold an earlier secret."""
    return re.sub(r"#[^\r\n]*", "", between_scalars)
