"""Airflow's JSON, in its spellings from 2.9 to 3.x, turned into the model's values."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, AliasChoices, AwareDatetime, BaseModel, Field, ValidationError

from sla_gate.airflow.errors import Unreachable
from sla_gate.model import (
    Component,
    Dag,
    ImportFault,
    Pool,
    Run,
    RunState,
    RunType,
    Task,
    TaskGraph,
    TaskNode,
)
from sla_gate.model.airflow import DEFAULT_POOL
from sla_gate.redaction import shorten

Release = tuple[int, int]
Time = Annotated[AwareDatetime, AfterValidator(lambda time: time.astimezone(timezone.utc))]
R = TypeVar("R", bound=BaseModel)

_RUN_TYPES = {
    "scheduled": RunType.SCHEDULED,
    "backfill": RunType.BACKFILL,
    "dataset_triggered": RunType.DATA,
    "asset_triggered": RunType.DATA,
    "operator_triggered": RunType.TRIGGERED,
}
_NOT_BY_TIME = re.compile(
    r"None|@once|@continuous|Dataset|Unresolved DatasetAlias|(Partitioned )?Asset|PartitionedAtRuntime"
)
_ON_ASSETS = re.compile(r"(Partitioned )?Asset|(Unresolved )?Dataset")
_WAITS_FOR_ASSETS = "Asset and "  # its due time passes without a run, for as long as an asset is missing
_LONGEST_MAP_LABEL = 60
_EXCEPTION_LINE = re.compile(r"[\w.]*(Error|Exception|Timeout)\b")


def parse(shape: type[R], row: object) -> R:
    try:
        return shape.model_validate(row)
    except ValidationError as error:
        where = ".".join(map(str, error.errors()[0]["loc"])) or "body"
    except OverflowError:
        where = "date"
    # Not chained: pydantic's error repeats the row, and a run's conf may hold secrets.
    raise Unreachable(f"Airflow's answer has a missing or malformed {where}.")


def either(*names: str) -> Any:
    return Field(default=None, validation_alias=AliasChoices(*names))


class _Tag(BaseModel):
    name: str


class _Interval(BaseModel):
    """Airflow 2's schedule: a timetable's summary, or the parts of a time span."""

    value: str | None = None
    years: int = 0
    months: int = 0
    days: float = 0
    hours: float = 0
    minutes: float = 0
    seconds: float = 0

    def summary(self) -> str:
        span = timedelta(days=self.days, hours=self.hours, minutes=self.minutes, seconds=self.seconds)
        months = 12 * self.years + self.months
        return self.value or (f"{months} months, {span}" if months else str(span))


class DagRow(BaseModel):
    dag_id: str
    is_paused: bool | None
    scheduling_state: str | None = None
    is_active: bool | None = True
    is_stale: bool = False
    has_import_errors: bool | None = None
    fileloc: str | None = None
    relative_fileloc: str | None = None
    tags: list[_Tag] | None = None
    owners: list[str] | None = None
    schedule_interval: _Interval | None = None
    timetable_summary: str | None = None
    timetable_partitioned: bool | None = None
    next_due: Time | None = either("next_dagrun_run_after", "next_dagrun_create_after")
    max_active_runs: int | None = None

    def dag(self, release: Release) -> Dag:
        summary = self.schedule_interval.summary() if self.schedule_interval else self.timetable_summary
        schedule = re.sub(r"^(Dataset|Asset) or ", "", summary or "None")
        waits = schedule.startswith(_WAITS_FOR_ASSETS)
        return Dag(
            self.dag_id,
            paused=bool(self.is_paused) or self.scheduling_state == "draining",
            active=bool(self.is_active) and not self.is_stale,
            broken=bool(self.has_import_errors),
            # From 3.1 on, import errors name a file by its place in the bundle.
            file=(self.relative_fileloc if release >= (3, 1) else None) or self.fileloc or "",
            tags=tuple(sorted(tag.name for tag in self.tags or ())),
            owners=tuple(sorted(owner.strip() for owner in self.owners or ())),
            schedule=None if waits or _NOT_BY_TIME.fullmatch(schedule) else schedule,
            next_due=None if waits else self.next_due,
            max_active_runs=self.max_active_runs,
            on_assets=bool(_ON_ASSETS.match(summary or "")),
            partitioned=bool(self.timetable_partitioned),
        )


class RunRow(BaseModel):
    dag_id: str
    dag_run_id: str
    state: RunState
    run_type: str
    logical_date: Time | None = None
    data_interval_start: Time | None = None
    data_interval_end: Time | None = None
    run_after: Time | None = None
    queued_at: Time | None = None
    start_date: Time | None = None
    end_date: Time | None = None
    partition_key: str | None = None
    conf: Any = Field(default=None, repr=False)

    def run(self, now: datetime) -> Run:
        run_type = _RUN_TYPES.get(self.run_type, RunType.MANUAL)
        # A run that was marked by hand may lack either date, and must look the same at every read.
        last_known = self.end_date or self.start_date or self.run_after or self.logical_date or now
        ended = last_known if self.state in (RunState.SUCCESS, RunState.FAILED) else None
        scheduled_for = self.data_interval_end if run_type is RunType.SCHEDULED else None
        due = self.run_after or scheduled_for or self.queued_at or self.start_date or ended or now
        return Run(
            self.dag_id,
            self.dag_run_id,
            self.state,
            run_type,
            due,
            self.queued_at,
            self.start_date,
            ended,
            self.data_interval_end or self.logical_date,
        )


class _LoopIteration(BaseModel):
    iteration: int


class TaskRow(BaseModel):
    dag_id: str
    dag_run_id: str
    task_id: str
    state: str | None
    map_index: int = -1
    rendered_map_index: str | None = None
    loop_iteration: _LoopIteration | None = None
    region_id: str | None = None
    region_index: int | None = None
    try_number: int = 0
    max_tries: int | None = None  # in truth the number of retries
    pool: str = DEFAULT_POOL
    operator: str | None = None
    scheduled_when: Time | None = None
    queued_when: Time | None = None
    start_date: Time | None = None
    end_date: Time | None = None

    def task(self, release: Release, quote: Callable[[str], str]) -> Task:
        tries = self.try_number
        if release < (2, 10):  # takes the try back while the task waits in the middle of it
            tries += self.state in ("deferred", "up_for_reschedule")
        else:  # counts the try before it starts
            tries -= self.state in ("scheduled", "queued")
        return Task(
            self.dag_id,
            self.dag_run_id,
            self.task_id,
            self.state,
            map_index=self.map_index,
            tries=max(tries, 0),
            max_tries=max(self.max_tries or 0, 0) + 1,
            pool=self.pool,
            operator=self.operator,
            # A scheduled task still shows when its previous try was queued.
            waiting_since=self.scheduled_when if self.state == "scheduled" else self.queued_when,
            started=self.start_date,
            ended=self.end_date,
            map_label=self._map_label(quote),
            iteration=self.loop_iteration.iteration if self.loop_iteration else 0,
            region=self._region(),
            queued=self.queued_when,
        )

    def _map_label(self, quote: Callable[[str], str]) -> str | None:
        # Airflow 3 gives the index itself for a task that has no template.
        if (
            self.map_index < 0
            or not self.rendered_map_index
            or self.rendered_map_index == str(self.map_index)
        ):
            return None
        return shorten(quote(self.rendered_map_index), _LONGEST_MAP_LABEL) or None

    def _region(self) -> tuple[str, int] | None:
        if self.loop_iteration and self.region_id and self.region_index is not None:
            return self.region_id, self.region_index
        return None


class ImportErrorRow(BaseModel):
    filename: str
    stack_trace: str = Field(repr=False)

    def fault(self, quote: Callable[[str], str]) -> ImportFault:
        lines = self.stack_trace.strip().splitlines() or [""]
        # Advice may follow the exception, as it does after an import timeout.
        exceptions = [line for line in lines if _EXCEPTION_LINE.match(line)]
        return ImportFault(self.filename, quote((exceptions or lines)[-1]))


class PoolRow(BaseModel):
    name: str
    slots: int  # -1 for no limit
    open_slots: float | None

    def pool(self) -> Pool:
        return Pool(self.name, self.slots, full=self.slots >= 0 and (self.open_slots or 0) <= 0)


class _Node(BaseModel):
    task_id: str
    downstream_task_ids: list[str] | None = None
    trigger_rule: str | None = None


class GraphBody(BaseModel):
    tasks: list[_Node]

    def graph(self) -> TaskGraph:
        return {
            node.task_id: TaskNode(
                tuple(sorted(node.downstream_task_ids or ())), node.trigger_rule or "all_success"
            )
            for node in self.tasks
        }


class _Part(BaseModel):
    status: str | None
    heartbeat: Time | None = either(
        "latest_scheduler_heartbeat", "latest_triggerer_heartbeat", "latest_dag_processor_heartbeat"
    )


class HealthBody(BaseModel):
    database: _Part = Field(validation_alias="metadatabase")
    scheduler: _Part
    triggerer: _Part | None = None
    dag_processor: _Part | None = None

    def components(self) -> tuple[Component, ...]:
        return tuple(
            Component(name, part.status == "healthy", part.heartbeat)
            for name, part in self
            if part and part.status  # no status: not deployed
        )


class PageBody(BaseModel):
    total_entries: int | None  # Airflow 3.2 does not count for a cursor
    next_cursor: str | None = None
    rows: list[Any] = Field(
        validation_alias=AliasChoices(
            *("dags", "dag_runs", "task_instances", "import_errors", "pools"),
            *("dag_bundles", "dag_bundle_files"),
            *("assets", "datasets", "asset_events", "dataset_events", "queued_events"),
        ),
        repr=False,
    )

    @property
    def total(self) -> int:
        return len(self.rows) + bool(self.next_cursor) if self.total_entries is None else self.total_entries
