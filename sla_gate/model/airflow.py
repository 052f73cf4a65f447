"""What Airflow shows, in one shape for Airflow 2 and 3. All times are aware and in UTC."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Generic, TypeVar

from sla_gate.model.words import Word

T = TypeVar("T")

DEFAULT_POOL = "default_pool"
ASSET_PREFIX = "asset:"  # no DAG id has a colon


@dataclass(frozen=True, slots=True)
class Listing(Generic[T]):
    """Distinct rows of a paged list. `complete` says that no matching row from the offset on is missing."""

    items: tuple[T, ...]
    total: int
    complete: bool
    unreadable: tuple[tuple[str, str], ...] = ()  # the DAG and run ids of rows that did not parse, or ""


@dataclass(frozen=True, slots=True)
class Dag:
    dag_id: str
    paused: bool = False  # or draining: either way, Airflow schedules no new run
    active: bool = True  # false once the parser no longer finds it
    broken: bool = False  # its file has an import error
    file: str = ""  # spelled as in `ImportFault.file`
    tags: tuple[str, ...] = ()
    owners: tuple[str, ...] = ()
    schedule: str | None = None  # Airflow's summary of a time-based schedule, such as a cron line
    next_due: datetime | None = None
    max_active_runs: int | None = None
    on_assets: bool = False  # its schedule names assets, perhaps beside a time
    partitioned: bool = False  # each of its runs is for one partition
    asset_uri: str = ""  # only on a Dag that stands for an asset; see `Asset.as_dag`

    @property
    def asset(self) -> str | None:
        """The name of the asset that it stands for, if it is not a real DAG."""
        return asset_named_by(self.dag_id)


def asset_named_by(dag_id: str | None) -> str | None:
    return dag_id.removeprefix(ASSET_PREFIX) if dag_id and dag_id.startswith(ASSET_PREFIX) else None


class RunState(Word):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCESS = "success"
    FAILED = "failed"


class RunType(Word):
    SCHEDULED = "scheduled"
    MANUAL = "manual"
    BACKFILL = "backfill"
    DATA = "data"  # started by a dataset or an asset
    TRIGGERED = "triggered"  # by another DAG's task; before Airflow 3.3 such a run looks manual


@dataclass(frozen=True, slots=True)
class Run:
    """A DAG run. Its conf may hold secrets, so it never leaves the client."""

    dag_id: str
    run_id: str
    state: RunState
    run_type: RunType
    # Airflow 2 does not say when an unscheduled run was created: there this is its start, or when read.
    due: datetime
    queued: datetime | None = None
    started: datetime | None = None
    ended: datetime | None = None  # set on every finished run, and on no other
    data_until: datetime | None = None  # the end of its data interval, else its logical date

    @property
    def finished(self) -> bool:
        return self.state in (RunState.SUCCESS, RunState.FAILED)

    @property
    def covers(self) -> datetime:
        """How far the data goes that the run is for. A rerun for last week is due today, and covers less."""
        return self.data_until or self.due

    @property
    def duration(self) -> timedelta | None:
        return self.ended - self.started if self.started and self.ended else None

    @property
    def attempt(self) -> datetime:
        """Differs between the attempts of one run id: clearing a run gives it a new start."""
        return self.started or self.ended or self.due

    @property
    def created(self) -> datetime:
        """As near as Airflow shows it."""
        return min(self.queued, self.started or self.queued) if self.queued else self.attempt


@dataclass(frozen=True, slots=True)
class Task:
    """A task instance. `state` is Airflow's own word, or None before it is scheduled."""

    dag_id: str
    run_id: str
    task_id: str
    state: str | None
    map_index: int = -1
    tries: int = 0  # tries made so far; the number of the latest log
    max_tries: int = 1  # tries allowed, the first included
    pool: str = DEFAULT_POOL
    operator: str | None = None
    waiting_since: datetime | None = None  # when it was queued or scheduled, if Airflow says
    started: datetime | None = None
    ended: datetime | None = None
    map_label: str | None = None  # from its `map_index_template`, once it has run; redacted and cut short
    iteration: int = 0  # its pass through a loop, from 1; 0 outside a loop
    region: tuple[str, int] | None = None  # the `region_id` and `region_index` that address it in a loop
    queued: datetime | None = None  # when it was last handed to a worker, for a try, a poke or a resumption

    @property
    def key(self) -> tuple[str, int, int]:
        """Identifies it within its run."""
        return self.task_id, self.map_index, self.iteration

    @property
    def label(self) -> str:
        """Its name for people. It can change, and two tasks can share it."""
        index = f"[{self.map_label or self.map_index}]" if self.map_index >= 0 else ""
        return self.task_id + index + (f" (iteration {self.iteration})" if self.iteration else "")

    @property
    def is_sensor(self) -> bool:
        return "sensor" in (self.operator or "").lower()

    @property
    def waits_for_a_dag(self) -> bool:
        """Whether its operator is one that can."""
        return any(name in (self.operator or "") for name in ("ExternalTask", "TriggerDagRun"))

    @property
    def failed(self) -> bool:
        """It failed itself and has no tries left; `up_for_retry` and `upstream_failed` are not this."""
        return self.state == "failed"

    @property
    def done(self) -> bool:
        """Nothing more is wanted of it."""
        return self.state in ("success", "skipped", "removed")

    @property
    def finished(self) -> bool:
        return self.done or self.state in ("failed", "upstream_failed")


@dataclass(frozen=True, slots=True)
class TaskNode:
    downstream: tuple[str, ...] = ()
    trigger_rule: str = "all_success"


TaskGraph = Mapping[str, TaskNode]


@dataclass(frozen=True, slots=True)
class Component:
    """One part of Airflow: "database", "scheduler", "triggerer" or "dag_processor".

    From Airflow 3.4 on, one that was never deployed looks like one that was shut down: unhealthy, with no
    heartbeat. Earlier versions leave out the first.
    """

    name: str
    healthy: bool
    last_heartbeat: datetime | None = None


@dataclass(frozen=True, slots=True)
class ImportFault:
    file: str
    error: str  # the exception's last line, redacted and cut short


@dataclass(frozen=True, slots=True)
class Pool:
    name: str
    slots: int
    full: bool


@dataclass(frozen=True, slots=True)
class BlindSpot:
    """Something in Airflow that the login cannot see."""

    name: str  # it stays the same from one reading to the next, such as "event log"
    hidden: str  # a sentence on what is hidden, and what that costs
    remedy: str  # a sentence that names the right to grant
    loses_alerts: bool = False  # false if only detail is lost, or if Airflow does not show that anything is

    def __str__(self) -> str:
        return f"{self.hidden} {self.remedy}"
