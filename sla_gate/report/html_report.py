"""What the report's page shows, and that page as one HTML file that needs no network."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta, timezone
from functools import cached_property
from operator import attrgetter
from typing import ClassVar

from markupsafe import Markup

from sla_gate.config import RuleSet, Settings
from sla_gate.report.charts import durations_chart
from sla_gate.report.columns import Column, columns, seconds_of
from sla_gate.report.formats import grouped
from sla_gate.report.rendering import AirflowLinks, template_environment
from sla_gate.report.stats import (
    NOTABLE_CREEP,
    DagRow,
    Grouping,
    GroupRow,
    days_with_checks,
    groups_of,
    is_notable,
    misses_of,
    total_row,
    why_no_attainment,
)
from sla_gate.store import Transaction, report_queries
from sla_gate.store.report_queries import Miss, Period

SLICES = 60
MISSES_LISTED = 5000  # given out from the worst DAG down
MISSES_OF_EACH = 3  # what a DAG still lists when those are spent
MONTHS_SHOWN = 14
SHADES = 4

_time = attrgetter("at")


@dataclass(frozen=True)
class Day:
    date: date
    misses: int | None  # None on a day with no check, or outside the period
    shade: int


@dataclass(frozen=True)
class ReportPage:
    notable_creep: ClassVar[float] = NOTABLE_CREEP

    period: Period
    pattern: str
    by: Grouping
    dags: Sequence[DagRow]  # worst first
    rows: Sequence[DagRow | GroupRow]
    groups: Mapping[str, Sequence[str]]  # of each DAG: its owners or tags, if the report is by those
    members: Mapping[str, Sequence[str]]  # of each such group: its DAGs
    charts: Mapping[str, Markup]
    months: list[list[Day]]
    misses: list[Miss]  # newest first
    cut_short: list[str]  # the DAGs that have more misses than are listed
    most: int | None  # of the rows and charts

    @cached_property
    def total(self) -> GroupRow:
        return total_row(self.dags)

    @property
    def with_target(self) -> int:
        return sum(row.budget is not None for row in self.dags)

    @property
    def below_target(self) -> int:
        return sum(row.budget.misses_left < 0 for row in self.dags if row.budget)

    @property
    def why_no_attainment(self) -> str:
        return why_no_attainment(self.dags)

    @property
    def slower(self) -> int:
        return sum(row.is_slower for row in self.dags)

    @cached_property
    def columns(self) -> list[Column]:
        """Attainment comes right after the name, so that a phone shows it."""
        name, *figures = columns(self.by, self.dags)
        return [name, *sorted(figures, key=lambda column: column.heading != "Attainment")]

    def search_text(self, dag_id: str) -> str:
        return " ".join([dag_id, *self.groups[dag_id]])

    def tone(self, column: Column, value: float | None) -> str:
        if value and column.heading in ("Misses", "Failed"):
            return "bad"
        if column.heading == "Budget left":
            return "bad" if (value or 0) < 0 else ""
        return "warn" if column.heading == "Creep" and is_notable(value) else ""


def report_page(
    tx: Transaction,
    rules: RuleSet,
    dags: Sequence[DagRow],
    by: Grouping,
    period: Period,
    pattern: str = "*",
    most: int | None = None,
) -> ReportPage:
    """`most` keeps only the worst so many rows and charts. The totals are of all."""
    groups = {row.name: groups_of(row, by) for row in dags}
    members = defaultdict(list)
    for dag_id, names in groups.items():
        for name in names:
            members[name].append(dag_id)
    charts = {
        row.name: durations_chart(slices, period, seconds_of(row.sla))
        for row in dags[:most]
        if (slices := report_queries.slices(tx, row.name, period, SLICES))
    }
    by_day: Counter[date] = Counter()
    listed: list[Miss] = []
    cut_short = []
    for place, row in enumerate(dags):
        if not row.tally.misses:
            continue
        misses = list(misses_of(tx, row, period))
        by_day.update(miss.at.date() for miss in misses)
        room = max(MISSES_LISTED - len(listed), MISSES_OF_EACH) if most is None or place < most else 0
        zone = rule.zone if (rule := rules.for_dag(row.dag)) else timezone.utc
        listed += (replace(miss, at=miss.at.astimezone(zone)) for miss in heapq.nlargest(room, misses, _time))
        if len(misses) > room:
            cut_short.append(row.name)
    listed.sort(key=_time, reverse=True)
    rows, months = grouped(dags, by)[:most], _months(by_day, days_with_checks(tx, dags, period), period)
    return ReportPage(
        period, pattern, by, dags, rows, groups, members, charts, months, listed, cut_short, most
    )


def as_html(
    tx: Transaction,
    settings: Settings,
    rows: Sequence[DagRow],
    by: Grouping,
    period: Period,
    caveat: str = "",
    *,
    pattern: str = "*",
    airflow_major: int | None = None,
) -> str:
    template = template_environment().get_template("report_file.html")
    return template.render(
        report=report_page(tx, settings.rules, rows, by, period, pattern),
        airflow=settings.airflow.label,
        links=AirflowLinks(settings.airflow.url, airflow_major),
        caveat=caveat,
    )


def _months(misses: Counter[date], evaluated: set[date], period: Period) -> list[list[Day]]:
    """Every day of the last months that the period touches."""
    first, last = period.since.date(), (period.until - timedelta.resolution).date()
    worst = max(misses.values(), default=1)
    months: dict[date, list[Day]] = {}
    day = first.replace(day=1)
    while day.replace(day=1) <= last:
        count = misses[day] if day in evaluated else None
        months.setdefault(day.replace(day=1), []).append(
            Day(day, count, math.ceil(SHADES * misses[day] / worst))
        )
        day += timedelta(days=1)
    return list(months.values())[-MONTHS_SHOWN:]
