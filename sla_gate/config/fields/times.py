"""Clock times, weekdays, dates and cron lines, as people type them."""

import re
from datetime import date, datetime, time, timezone
from typing import Annotated

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, BeforeValidator

from sla_gate.config.fields.did_you_mean import suggestion
from sla_gate.config.fields.types import OneOrMore

BUSINESS = ("business",)  # in place of days of the week

_WEEK = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY_GROUPS = {"daily": "mon-sun", "weekdays": "mon-fri", "weekends": "sat-sun"}
_CRON_PRESETS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 */3 *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_CLOCK_TIME = re.compile(r"(\d\d?)(?::([0-5]\d)(?::00)?)?\s*(?:([ap])\.?m\.?)?")


def _clock_time(value: object) -> time:
    if not isinstance(value, str | time):
        raise ValueError("expected one time of day, such as 06:30; use cron for several")
    if typed := _CLOCK_TIME.fullmatch(str(value).strip().lower()):
        hour, minute, half = int(typed[1]), typed[2], typed[3]
        if half and 1 <= hour <= 12:
            return time(hour % 12 + (12 if half == "p" else 0), int(minute or 0))
        if minute and not half and hour < 24:
            return time(hour, int(minute))
    raise ValueError(f"{value!r} is not a time of day; write one from 00:00 to 23:59")


def weekday_name(day: date) -> str:
    return _WEEK[day.weekday()][:3]


def _weekday(typed: str, text: str) -> int:
    for number, name in enumerate(_WEEK):
        if len(typed) >= 2 and name.startswith(typed):
            return number
    choices = [*(name[:3] for name in _WEEK), *_DAY_GROUPS, *BUSINESS]
    raise ValueError(f"unknown day in {text!r}; {suggestion(typed, choices)}")


def _weekdays(spans: tuple[str, ...]) -> tuple[str, ...]:
    if any(re.fullmatch(r"(business|working|work)([ _-]?days?)?", span.strip().lower()) for span in spans):
        if len(spans) > 1:
            raise ValueError("give either 'business' or days of the week; 'holidays' works with both")
        return BUSINESS
    numbers: set[int] = set()
    for span in spans:
        typed = " ".join(span.lower().split())
        ends = re.split(r" ?[-\N{EN DASH}] ?| to ", _DAY_GROUPS.get(typed, typed), maxsplit=1)
        first, last = _weekday(ends[0], span), _weekday(ends[-1], span)
        numbers.update((first + step) % 7 for step in range((last - first) % 7 + 1))
    if not numbers:
        raise ValueError("names no day; write days such as mon-fri, or leave the key out for every day")
    return tuple(_WEEK[number][:3] for number in sorted(numbers))


def _business_day(value: object) -> int:
    typed = str(value).strip().lower()
    number = re.fullmatch(r"([+-]?\d\d?)(st|nd|rd|th)?", {"first": "1", "last": "-1"}.get(typed, typed))
    if not number or not 0 < abs(int(number[1])) <= 23:
        raise ValueError("expected 1 to 23, or -1 for the last business day of the month")
    return int(number[1])


def _date(value: object) -> date:
    if not isinstance(value, str | date):
        raise ValueError("expected a date, such as 2027-12-24")
    try:
        year, month, day = re.split(r"[-/.]", str(value).strip())
        return date.fromisoformat(f"{year}-{month:0>2}-{day:0>2}")
    except ValueError:
        raise ValueError(f"{value!r} is not a date; write year-month-day, such as 2027-12-24") from None


def _cron_line(text: str) -> str:
    typed = " ".join(text.lower().split())
    line = _CRON_PRESETS.get(typed, typed)
    if line.startswith("@"):
        raise ValueError(f"unknown cron preset {text!r}; {suggestion(line, _CRON_PRESETS)}")
    # Cron dialects disagree on whether a sixth field comes first or last.
    if len(line.split()) != 5:
        raise ValueError(f"{text!r} must have five fields: minute, hour, day of month, month, day of week")
    try:
        next(CronSim(line, datetime(2000, 1, 1, tzinfo=timezone.utc)))
    except CronSimError as error:
        raise ValueError(f"{text!r} is not a cron line that can fire: {str(error).lower()}") from None
    except StopIteration:
        raise ValueError(f"{text!r} never fires; check its days and months") from None
    return line


ClockTime = Annotated[time, BeforeValidator(_clock_time, json_schema_input_type=str)]
Weekdays = Annotated[tuple[str, ...], OneOrMore, AfterValidator(_weekdays)]
Dates = Annotated[tuple[Annotated[date, BeforeValidator(_date)], ...], OneOrMore]
BusinessDay = Annotated[int, BeforeValidator(_business_day, json_schema_input_type=int | str)]
CronLine = Annotated[str, AfterValidator(_cron_line)]
