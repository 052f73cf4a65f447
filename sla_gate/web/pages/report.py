"""The report, from what is stored."""

from dataclasses import dataclass
from typing import cast, get_args
from urllib.parse import quote

from starlette.responses import Response

from sla_gate.config.rules.matching import parse_pattern
from sla_gate.errors import UsageError
from sla_gate.history.periods import choose_period
from sla_gate.report.html_report import ReportPage, report_page
from sla_gate.report.rendering import AirflowLinks
from sla_gate.report.stats import Grouping, dag_rows
from sla_gate.services import Services
from sla_gate.web.visit import Visit

MOST_ROWS = 100
_KEEP_SECONDS = 10


@dataclass(frozen=True)
class _Links(AirflowLinks):
    """A DAG opens its page on the board, and a run its page in Airflow."""

    def dag(self, dag_id: str) -> str:
        return f"dags/{quote(dag_id, safe='')}"


async def show(visit: Visit) -> Response:
    since, by = visit.query("since", "30d"), cast(Grouping, visit.query("by", "dag"))
    if by not in get_args(Grouping):
        raise UsageError("A report is by dag, owner or tag.")
    pattern = parse_pattern(visit.query("match", "*"))
    report = await visit.cache.get(
        ("report", since, by, pattern), lambda: _read(visit.services, since, by, pattern), _KEEP_SECONDS
    )
    status, airflow = await visit.status(), (await visit.inventory()).links
    values = {"report": report, "links": _Links(airflow.url, airflow.major), "since": since}
    return await visit.page("live_report.html", status, **values)


def _read(services: Services, since: str, by: Grouping, pattern: str) -> ReportPage:
    rules, period = services.settings.rules, choose_period(since, None, services.clock())
    with services.store.read() as tx:
        return report_page(tx, rules, dag_rows(tx, rules, period, pattern), by, period, pattern, MOST_ROWS)
