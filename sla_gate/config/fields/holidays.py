"""Public holidays, by country, region or stock exchange. The `holidays` package is imported on first use."""

import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cache
from typing import Annotated

from pydantic import AfterValidator

from sla_gate.config.fields.did_you_mean import nearest
from sla_gate.config.fields.types import OneOrMore

_LONGEST_CODE = 3
_OTHER_NAMES = {"bavaria": "DE-BY", "deutschland": "DE", "target": "XECB", "target2": "XECB"}


@dataclass(frozen=True)
class _Year:
    holidays: frozenset[date]
    working_days: frozenset[date]


def is_holiday(code: str, day: date) -> bool:
    return day in _year(code, day.year).holidays


def is_working_day(code: str, day: date) -> bool:
    """By the place's own week: Saudi Arabia works on Sunday, and China on some Saturdays."""
    return day in _year(code, day.year).working_days


@cache
def _year(code: str, year: int) -> _Year:
    # Copied into sets, because the package fills its calendars on demand, which is not safe across threads.
    import holidays

    place, _, region = code.partition("-")
    calendar = getattr(holidays, place)(subdiv=region or None, years=year)
    days = [date(year, 1, 1) + timedelta(days=number) for number in range(366)]
    return _Year(frozenset(calendar), frozenset(filter(calendar.is_working_day, days)))


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


@cache
def _places() -> dict[str, str]:
    """The code of each country and exchange, by each of its codes and names."""
    from holidays.registry import COUNTRIES, FINANCIAL

    entries = [*FINANCIAL.items(), *COUNTRIES.items()]
    return {_plain(name): names[1] for module, names in entries for name in (module, *names)}


@cache
def _regions(place: str) -> dict[str, str]:
    import holidays

    calendar = getattr(holidays, place)()
    names = {**calendar.subdivisions_aliases, **{code: code for code in calendar.subdivisions}}
    return {_plain(name): code for name, code in names.items()}


@cache
def _regions_anywhere() -> dict[str, set[str]]:
    """The codes of regions, by their full names."""
    found = defaultdict(set)
    for place in set(_places().values()):
        for name, code in _regions(place).items():
            if len(name) > _LONGEST_CODE:
                found[name].add(f"{place}-{code}")
    return dict(found)


def _code(text: str) -> str:
    typed = _plain(text)
    splits = [
        (place, _plain(text[gap.end() :]))
        for gap in re.finditer(r"[\W_]", text)
        if (place := _places().get(_plain(text[: gap.start()])))
    ]
    # Regions come first: US-NY is the state, although USNY is the Federal Reserve.
    for place, region in splits:
        if region in _regions(place):
            return f"{place}-{_regions(place)[region]}"
    if whole := _places().get(typed) or _OTHER_NAMES.get(typed):
        return whole
    if splits:
        raise ValueError(f"unknown region in {text!r}; {_suggest_region(*splits[0])}")
    known = {**_regions_anywhere(), **{name: {code} for name, code in (_places() | _OTHER_NAMES).items()}}
    if len(known.get(typed, ())) == 1:
        return min(known[typed])
    if meant := nearest(typed, known, likeness=0.75):
        raise ValueError(
            f"unknown holidays {text!r}; did you mean {' or '.join(map(repr, sorted(known[meant])))}?"
        )
    raise ValueError(f"unknown holidays {text!r}; name a country, region or exchange: US, DE-BY or NYSE")


def _suggest_region(place: str, typed: str) -> str:
    codes = {name: f"{place}-{code}" for name, code in _regions(place).items()}
    codes |= {name: code for name, code in _OTHER_NAMES.items() if code in codes.values()}
    if meant := nearest(typed, codes):
        return f"did you mean {codes[meant]!r}?"
    return f"the choices are {', '.join([place, *sorted(set(codes.values()))])}"


Holidays = Annotated[tuple[Annotated[str, AfterValidator(_code)], ...], OneOrMore]
