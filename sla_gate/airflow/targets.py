"""Finds the very runs that a run's sensors wait for, and that its trigger tasks started."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timezone

from sla_gate.airflow import paths
from sla_gate.airflow.errors import AirflowError
from sla_gate.airflow.logs import stream_log
from sla_gate.airflow.session import Session
from sla_gate.airflow.task_edges import MOST_LOOKUPS, RenderedTaskRow, read_rendered_tasks
from sla_gate.model.dependencies import Edge, EdgeKind, Target

WAITING_OR_FAILED = ("running", "deferred", "up_for_reschedule", "up_for_retry", "failed")

_LOG_HEAD_BYTES = 256_000
_POKE = re.compile(rb"Poking for (?:tasks|task_group|DAG) [^\n]*? on (\d{4}-[\d:.,T+-]+) \.\.\.")
_UTC_DATE = re.compile(r"(?i)datetime\((\d+(?:, \d+){2,6}), tzinfo=[^)]*utc")


def read_targets(session: Session, dag_id: str, run_id: str, states: tuple[str, ...]) -> tuple[Target, ...]:
    targets: list[Target] = []
    rows = read_rendered_tasks(session, dag_id, run_id, states)
    for row in sorted(rows, key=lambda row: (row.map_index, row.task_id)):
        if edge := row.edge():
            target = _from_fields(row, edge)
            if len(targets) < MOST_LOOKUPS and not target.logical_dates:
                with suppress(AirflowError, ValueError):  # the other DAG is still worth knowing
                    target = _looked_up(session, row, target)
            targets.append(target)
    return tuple(targets)


def _from_fields(row: RenderedTaskRow, edge: Edge) -> Target:
    fields = row.rendered_fields or {}
    task_ids, group = fields.get("external_task_ids"), fields.get("external_task_group_id")
    # A deferred sensor logs no date, but up to 3.2 Airflow shows the arguments of its trigger.
    arguments = str(row.trigger.get("kwargs")) if row.trigger and edge.kind is EdgeKind.SENSOR else ""
    return Target(
        edge,
        row.state,
        row.map_index,
        task_ids=tuple(map(str, task_ids)) if isinstance(task_ids, list) else (),
        task_group=group if isinstance(group, str) else None,
        logical_dates=tuple(map(_utc_date, _UTC_DATE.findall(arguments))),
    )


def _utc_date(numbers: str) -> datetime:
    year, month, day, hour, minute, second, microsecond = [*map(int, numbers.split(",")), 0, 0, 0, 0][:7]
    return datetime(year, month, day, hour, minute, second, microsecond, timezone.utc)


def _looked_up(session: Session, row: RenderedTaskRow, target: Target) -> Target:
    if target.edge.kind is EdgeKind.TRIGGER:
        path = f"{paths.task_path(row.dag_id, row.dag_run_id, row.task_id)}/xcomEntries/trigger_run_id"
        value = (session.get(path, {"map_index": row.map_index}) or {}).get("value")
        return replace(target, run_id=value if isinstance(value, str) else None)
    # `execution_delta` and `execution_date_fn` are in no field. Only the log has their result.
    dates = stream_log(session, row.task(session.release, session.quote), _poked_dates)
    return replace(target, logical_dates=dates or ())


def _poked_dates(chunks: Iterator[bytes]) -> tuple[datetime, ...]:
    head = b""
    for chunk in chunks:
        head += chunk
        if match := _POKE.search(head[:_LOG_HEAD_BYTES]):
            dates = map(datetime.fromisoformat, match[1].decode().split(","))
            return tuple(date.astimezone(timezone.utc) for date in dates)
        if len(head) >= _LOG_HEAD_BYTES:
            break
    return ()
