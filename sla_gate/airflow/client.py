"""What sla-gate asks of Airflow, in the same words for Airflow 2 and 3."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Any

import httpx

from sla_gate.airflow import paths, run_lookup, time_budget, trigger
from sla_gate.airflow.blind_spots import find_blind_spots
from sla_gate.airflow.dependencies import Dependencies
from sla_gate.airflow.paging import PAGE_ROWS, read_import_errors, read_pages
from sla_gate.airflow.responses import (
    DagRow,
    GraphBody,
    HealthBody,
    ImportErrorRow,
    PoolRow,
    RunRow,
    TaskRow,
    parse,
)
from sla_gate.airflow.run_lookup import read_tasks
from sla_gate.airflow.session import Session, across_upgrades
from sla_gate.airflow.time_budget import Monotonic
from sla_gate.airflow.transport import Params, Transport, Usage
from sla_gate.airflow.trigger import Started
from sla_gate.clock import Clock, utc_now
from sla_gate.config.airflow import AirflowSettings
from sla_gate.model import Component, Dag, ImportFault, Listing, Pool, Run, RunState, Task, TaskGraph
from sla_gate.model.airflow import BlindSpot


class Airflow:
    """Safe to share between threads. It connects on first use.

    `backoff` holds the seconds to wait before each retry of a request. A `clock` that is given without
    `monotonic` stands in for both.
    """

    def __init__(
        self,
        settings: AirflowSettings,
        *,
        clock: Clock = utc_now,
        monotonic: Monotonic | None = None,
        transport: httpx.BaseTransport | None = None,
        backoff: Sequence[float] = (0.1, 0.5),
        secrets: Sequence[str] = (),  # our others, which Airflow's text may also hold
    ) -> None:
        self._monotonic = monotonic or (time.monotonic if clock is utc_now else lambda: clock().timestamp())
        self.session = Session(
            settings, Transport(settings, clock, self._monotonic, transport, secrets), backoff
        )
        self.dependencies = Dependencies(self.session)
        self._url = settings.url

    def __enter__(self) -> "Airflow":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.session.close()

    def version(self) -> str:
        return self.session.version

    def now(self) -> datetime:
        """The time on Airflow's clock, as far as its answers have shown it."""
        return self.session.now()

    @property
    def usage(self) -> Usage:
        return self.session.usage

    def within(self, seconds: float) -> AbstractContextManager[None]:
        """Limits the time of all requests inside. A listing that runs out comes back incomplete."""
        return time_budget.within(seconds, self._monotonic)

    @across_upgrades
    def health(self) -> tuple[Component, ...]:
        path = "/health" if self.session.major == 2 else "/monitor/health"
        return parse(HealthBody, self.session.get(path, public=True)).components()

    @across_upgrades
    def blind_spots(self, *, needs_assets: bool = False) -> tuple[BlindSpot, ...]:
        """Finds what the login cannot see. It takes about a dozen requests, so ask seldom."""
        return tuple(find_blind_spots(self.session, needs_assets=needs_assets))

    @across_upgrades
    def dag(self, dag_id: str) -> Dag | None:
        """Reads one DAG, even if it is inactive or broken."""
        body = self.session.get(paths.dag_path(dag_id))
        return None if body is None else parse(DagRow, body).dag(self.session.release)

    @across_upgrades
    def dags(self, *, inactive: bool = False, offset: int = 0, limit: int | None = None) -> Listing[Dag]:
        """The active DAGs, paused ones included; with `inactive`, also those that no longer load."""
        release = self.session.release
        widen = {"only_active" if self.session.major == 2 else "exclude_stale": "false"} if inactive else {}
        pages = read_pages(self.session, "/dags", {"order_by": "dag_id", **widen}, offset, limit)
        return pages.listing(lambda row: parse(DagRow, row).dag(release))

    @across_upgrades
    def import_errors(self) -> Listing[ImportFault]:
        pages = read_import_errors(self.session)
        return pages.listing(lambda row: parse(ImportErrorRow, row).fault(self.session.quote))

    @across_upgrades
    def task_graph(self, dag_id: str) -> TaskGraph:
        """Reads the DAG's tasks and their order. The graph is empty if Airflow has no such DAG."""
        body = self.session.get(f"{paths.dag_path(dag_id)}/tasks")
        return {} if body is None else parse(GraphBody, body).graph()

    @across_upgrades
    def pools(self) -> tuple[Pool, ...]:
        return read_pages(self.session, "/pools", {}).listing(lambda row: parse(PoolRow, row).pool()).items

    @across_upgrades
    def run(self, dag_id: str, run_id: str) -> Run | None:
        row = run_lookup.read_run(self.session, dag_id, run_id)
        return row.run(self.now()) if row else None

    @across_upgrades
    def runs(
        self,
        dag_id: str = paths.ALL,
        *,
        states: Sequence[RunState] = (),
        updated_since: datetime | None = None,
        updated_until: datetime | None = None,
        due_since: datetime | None = None,
        due_until: datetime | None = None,
        logical_date: datetime | None = None,
        by_due: bool = False,
        offset: int = 0,
        limit: int | None = None,
        count: bool = True,
    ) -> Listing[Run]:
        """Lists runs, newest first by creation or else `by_due`. All bounds are inclusive.

        Without `count`, a first page may spare Airflow from counting every match. Its `total` is then only
        a lower bound, and `complete` still holds.
        """
        due = "execution_date" if self.session.major == 2 else "run_after"
        logical = "execution_date" if self.session.major == 2 else "logical_date"
        dates = {f"{due}_gte": due_since, f"{due}_lte": due_until}
        if logical_date:
            dates |= {f"{logical}_gte": logical_date, f"{logical}_lte": logical_date}
        params = _given(
            order_by=f"-{due}" if by_due else "-id",
            state=[state.value for state in states],
            updated_at_gte=updated_since,
            updated_at_lte=updated_until,
            **dates,
        )
        if not count and offset == 0 and 0 < (limit or 0) <= PAGE_ROWS and self.session.release >= (3, 2):
            params = {**params, "cursor": ""}
        pages = read_pages(self.session, paths.runs_path(dag_id), params, offset, limit)
        now = self.now()
        return pages.listing(lambda row: parse(RunRow, row).run(now))

    @across_upgrades
    def tasks(
        self,
        dag_id: str = paths.ALL,
        run_id: str = paths.ALL,
        *,
        states: Sequence[str] = (),
        updated_since: datetime | None = None,
        updated_until: datetime | None = None,
        run_due_since: datetime | None = None,
        took_time: bool = False,
        offset: int = 0,
        limit: int | None = None,
    ) -> Listing[Task]:
        """Task instances, mapped ones included, in no set order. The state "none" finds those with none.

        `took_time` leaves out those that Airflow ended without running them.
        """
        release = self.session.release
        params = _given(
            order_by="id" if release >= (3, 0) else None,  # Airflow 2 cannot sort them
            state=list(states),
            updated_at_gte=updated_since,
            updated_at_lte=updated_until,
            run_after_gte=run_due_since if release >= (3, 0) else None,  # Airflow 2 has no such filter
            duration_gte="0.000001" if took_time else None,
        )
        pages = read_tasks(self.session, dag_id, run_id, params, offset, limit)
        return pages.listing(lambda row: parse(TaskRow, row).task(release, self.session.quote))

    @across_upgrades
    def start_run(
        self,
        dag_id: str,
        run_id: str,
        *,
        conf: Mapping[str, Any],
        note: str,
        partition_key: str | None = None,
    ) -> Started:
        """Safe to call again with the same id. The logical date is now, so that `{{ ds }}` is defined.

        A partition's run has none, like those that Airflow starts.
        """
        return trigger.start(self.session, dag_id, run_id, conf, note, partition_key)

    @across_upgrades
    def repeat_run(self, run: Run, run_id: str, *, note: str) -> Started:
        """Starts a new run with a failed run's conf and data interval. Refused if it is no longer failed."""
        return trigger.repeat(self.session, run, run_id, note)

    def dag_url(self, dag_id: str) -> str:
        return self._link(lambda major: paths.dag_page(major, dag_id))

    def run_url(self, dag_id: str, run_id: str) -> str:
        return self._link(lambda major: paths.run_page(major, dag_id, run_id))

    def log_url(self, task: Task) -> str:
        return self._link(lambda major: paths.log_page(major, task))

    def _link(self, page: Callable[[int], str]) -> str:
        major = self.session.known_major
        return self._url + (page(major) if major else "")


def _given(**filters: str | list[str] | datetime | None) -> Params:
    return {
        name: value.isoformat() if isinstance(value, datetime) else value
        for name, value in filters.items()
        if value
    }
