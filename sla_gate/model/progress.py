"""How far the reading of Airflow has come. It is stored with every page, so that a restart loses nothing."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from sla_gate.model.airflow import BlindSpot, Pool, RunState
from sla_gate.model.words import Word

RunKey = tuple[str, str]  # DAG id and run id

# The outages that keep us from reading Airflow at all. The others are named after a component.
API = "api"
LOGIN = "login"
UNREADABLE = (LOGIN, API)
# With any of these, runs cannot be expected to move or to be seen moving. Listed cause before effect.
HALTING = (*UNREADABLE, "database", "scheduler")


class Topic(Word):
    """Something about one DAG that is read only on demand."""

    DAG = "dag"
    TASKS = "tasks"  # all those of one run
    GRAPH = "graph"
    PAUSE = "pause"  # why it is paused
    PAST = "past"  # its recent runs
    PAST_TASKS = "past_tasks"
    EDGES = "edges"  # to other DAGs
    WAITS = "waits"  # the runs that one run's sensors wait for
    QUEUED_ASSETS = "queued_assets"


@dataclass(frozen=True, slots=True)
class Need:
    topic: Topic
    run_id: str = ""
    dag_id: str = ""  # of an upstream DAG, if it is not about the DAG that asks


@dataclass
class Scan:
    """A list of runs, newest first, or of failed tasks, that is read one page at a time."""

    opened_at: datetime
    of_tasks: bool = False
    states: tuple[RunState, ...] = ()
    updated_since: datetime | None = None
    due_since: datetime | None = None
    due_until: datetime | None = None
    until_runs: tuple[RunKey, ...] = ()  # it ends at any of these
    until_ended: datetime | None = None  # or at a page of runs that all ended before this
    least: int = 0  # rows to read before `until_ended` counts
    most: int | None = None
    is_gap: bool = False  # until it ends, new runs may be missing from the mirror
    is_urgent: bool = False  # it looks for runs that have just ended
    is_first_load: bool = False
    of_the_queue: bool = False  # all queued runs at once, to find those that have left it
    offset: int = 0


@dataclass
class DagListing:
    """One round through Airflow's DAGs."""

    began: datetime
    inactive: bool = False  # it lists DAGs that no longer load, too
    offset: int = 0
    total: int | None = None
    steady: bool = True  # the list kept its length, so no DAG slipped between two pages
    listed: bool = False
    is_urgent: bool = False  # many evaluations wait for it


@dataclass(frozen=True)
class Outage:
    since: datetime
    detail: str | None = None
    last_heartbeat: datetime | None = None


@dataclass(frozen=True)
class Failure:
    """Of a reading."""

    since: datetime
    detail: str | None = None
    last: datetime | None = None  # when it last failed
    retry_at: datetime | None = None
    dag_id: str = ""  # if the reading covers only one DAG
    is_optional: bool = False

    def is_backing_off(self, now: datetime) -> bool:
        return bool(self.last and self.retry_at and self.last <= now < self.retry_at)

    def has_lasted(self, grace: timedelta) -> bool:
        """Only a failed try counts, since the reading may no longer be wanted."""
        return (self.last or self.since) >= self.since + grace


@dataclass(frozen=True)
class DagTrouble:
    """Why one DAG cannot be watched in full."""

    since: datetime
    why: str


def reading_key(name: str, dag_id: str = "", part: str = "") -> str:
    return f"{name}\t{dag_id}\t{part}".rstrip()


def reading_name(key: str) -> str:
    return key.partition("\t")[0]


@dataclass
class Progress:
    """All times are on Airflow's clock."""

    began: datetime | None = None  # the first poll
    version: str | None = None  # Airflow's
    runs_at: datetime | None = None  # every run that had started or ended by then is known, or in a gap
    newest: tuple[RunKey, ...] | None = None  # the last first page of all runs
    newest_at: datetime | None = None
    newest_due_lately: tuple[RunKey, ...] = ()  # the same, of the cheaper list that each poll reads
    scans: list[Scan] = field(default_factory=list)
    has_every_run: bool = False  # the first load reached Airflow's oldest run
    inventory: DagListing | None = None
    inventory_at: datetime | None = None  # when the last finished round began
    inventory_ended_at: datetime | None = None  # a slow Airflow gets its rest between two rounds too
    dags_changed: bool = False  # since the rules were last held against the list of DAGs
    assets_at: datetime | None = None  # when the assets were listed; None while no rule is for assets
    waiting_at: datetime | None = None
    waiting_offset: int = 0
    reconciled_at: datetime | None = None
    health_at: datetime | None = None
    restarted_at: datetime | None = None  # when the API or the database last came back
    outages: dict[str, Outage] = field(default_factory=dict)  # by component
    in_use: set[str] = field(default_factory=set)  # the components that were ever seen healthy or needed
    pools: dict[str, Pool] = field(default_factory=dict)
    pool_starts: dict[str, datetime] = field(default_factory=dict)  # the last start of a task in each
    backlog_moved_at: datetime | None = None  # the last start of a task while tasks waited for the executor
    most_running: int = 0  # tasks, at any one time
    failing: dict[str, Failure] = field(default_factory=dict)  # by the reading's key
    advanced_at: datetime | None = None  # when something that an evaluation waited for was last read
    blind_spots: tuple[BlindSpot, ...] = ()  # those that lose alerts
    blind_spots_at: datetime | None = None
    unreadable: dict[str, dict[str, datetime]] = field(default_factory=dict)  # by DAG and run: since when
    requests: int = 0  # the cost to Airflow so far
    request_seconds: float = 0

    @property
    def gaps(self) -> list[datetime]:
        """When each was opened."""
        return [scan.opened_at for scan in self.scans if scan.is_gap]
