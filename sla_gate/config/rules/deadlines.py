"""The values of `deadline` and `schedule`: a calendar, its name, a short form, or a list of these."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated

from pydantic import BeforeValidator, ValidationInfo

from sla_gate.config.fields.did_you_mean import suggestion
from sla_gate.config.fields.types import Limit, as_list, is_off
from sla_gate.config.rules.calendars import Calendar

_SHORT_FORM = re.compile(
    r"(?P<at>\S+(?: [ap]\.?m\.?)?)(?: (?P<days>[^/]+?))??(?: (?P<timezone>\S+/\S+|utc))?", re.IGNORECASE
)


class DeadlineCalendar(Calendar):
    """When a run must have succeeded."""

    window: Limit = None
    """A run counts only if it was due at most this long before the deadline. The default is learnt."""
    name: str | None = None
    """What alerts call it, if the DAG has several deadlines. A named calendar has its own name."""


@dataclass(frozen=True)
class Deadline:
    calendar: DeadlineCalendar
    tasks: str | None  # a glob, or None for the whole run
    subject: str  # unique within the DAG, and stored with its results

    @property
    def window(self) -> timedelta | None:
        return self.calendar.window


def with_subjects(calendars: Iterable[DeadlineCalendar], tasks: str | None) -> Iterator[Deadline]:
    first = f"deadline of {tasks}" if tasks else "deadline"
    taken: set[str] = set()
    for number, calendar in enumerate(calendars, start=1):
        label = calendar.name or calendar.cron or f"{calendar.at:%H:%M}"
        choices = (first, f"{first} ({label})", f"{first} ({label}, number {number})")
        subject = next(choice for choice in choices if choice not in taken)
        taken.add(subject)
        yield Deadline(calendar, tasks, subject)


def _expand_short_form(value: object, info: ValidationInfo) -> object:
    """The context of the validation holds the named calendars."""
    if not isinstance(value, str):
        return value
    named: Mapping[str, DeadlineCalendar] = info.context or {}
    text = " ".join(value.split())
    if text in named:
        return named[text]
    if "*" in text or "@" in text:
        return {"cron": value}
    if named and not text[:1].isdigit():
        raise ValueError(f"unknown calendar {value!r}; {suggestion(text, named)}")
    short = _SHORT_FORM.fullmatch(text)
    if not short or short[0] == short["at"] or not text[0].isdigit():
        return {"at": value}
    return {key: part for key, part in short.groupdict().items() if part}


def _schedule(value: object, info: ValidationInfo) -> object:
    return None if is_off(value) else _expand_short_form(value, info)


_Written = DeadlineCalendar | str
Deadlines = Annotated[
    tuple[Annotated[DeadlineCalendar, BeforeValidator(_expand_short_form)], ...],
    BeforeValidator(as_list, json_schema_input_type=_Written | list[_Written] | bool | None),
]
Schedule = Annotated[
    Calendar | None, BeforeValidator(_schedule, json_schema_input_type=Calendar | str | bool | None)
]
