"""Says pydantic's errors in the words of the rule file."""

import re

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from sla_gate.config.fields.did_you_mean import nearest, suggestion
from sla_gate.config.fields.types import Keys, UnknownKey
from sla_gate.config.loader.document import Document

_EXPECTED = {
    "bool": "true or false",
    "dict": "keys and values",
    "int": "a whole number",
    "ip_any": "an address or a network, such as 10.0.0.0/8",
    "list": "a list, each item after a dash",
    "model": "keys and values",
    "string_type": "text; put it in quotes if it starts with [ or {",
    "tuple": "a list, each item after a dash",
}


def note_errors(document: Document, failure: ValidationError) -> None:
    for error in failure.errors(include_url=False):
        keys = _keys_in_file(document, error["loc"])
        if error["type"] == "extra_forbidden":
            problem = _unknown_key(str(error["loc"][-1]), error["input"])
            document.note(keys[:-1], problem, line=document.origins[keys].line)
        elif error["type"] == "missing":
            document.note(keys, f"the key {error['loc'][-1]!r} is missing")
        elif keys not in document.incomplete:
            document.note(keys, _problem(error))


def _keys_in_file(document: Document, location: Keys) -> Keys:
    """Drops the steps that pydantic adds, such as the branch of a union."""
    keys: Keys = ()
    for step in location:
        if (*keys, step) in document.origins:
            keys = (*keys, step)
    return keys


def _unknown_key(key: str, unknown: UnknownKey) -> str:
    # A typo can turn a secret into a key, as in {password:abc} or {password: ab,c}. Such keys have no value.
    if unknown.has_value:
        return f"unknown key {key!r}; {suggestion(key, unknown.known)}"
    meant = nearest(re.split(r"[:= ]", key)[0], unknown.known)
    remedy = f"did you mean '{meant}: ...'?" if meant else "put quotes around a value that holds a comma"
    return f"unknown key with no value; {remedy}"


def _problem(error: ErrorDetails) -> str:
    kind, context = error["type"], error.get("ctx", {})
    if kind.endswith("too_short") and context["min_length"] == 1:
        return "needs a value"
    if kind == "union_tag_not_found":
        return f"the key {context['discriminator']} is missing"
    if kind == "union_tag_invalid":
        key = context["discriminator"].strip("'")
        return f"unknown {key}; {suggestion(context['tag'], _quoted(context['expected_tags']))}"
    if kind in ("enum", "literal_error"):
        return f"not a valid choice; {suggestion(str(error['input']), _quoted(context['expected']))}"
    for prefix, expected in _EXPECTED.items():
        if kind.startswith(prefix):
            return f"expected {expected}"
    return error["msg"].removeprefix("Value error, ").replace("Input should", "it must")


def _quoted(text: str) -> list[str]:
    return re.findall(r"'([^']+)'", text)
