"""What goes into one DAG's evaluation, beside its rule, and what comes out of it."""

from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from sla_gate.config import DagRule
from sla_gate.model import Dag, Finding, ImportFault, Pool, Run, RunState, RunType, Task, TaskGraph
from sla_gate.model.dependencies import Edge, EdgeKind
from sla_gate.model.mirror import Attempt, MirroredDag
from sla_gate.model.problem import Ending, Problem
from sla_gate.model.progress import DagTrouble

WINDOW = 100  # how many of a DAG's newest finished attempts are read
RUNS_WITH_TASKS = 30  # how many of them keep all their tasks, which a forecast learns from


@dataclass(frozen=True, slots=True)
class WatchState:
    """How far the watch has evaluated a DAG."""

    watched_since: datetime | None = None  # None while no rule matches it
    evaluated: bool = False
    rewatched: bool = False  # it was watched before, and its problems were dropped when that stopped
    dormant: bool = False  # paused when first watched, and ever since
    was_available: bool = False  # at some time since it has been watched
    rules: str = ""  # the fingerprint of those that it was last evaluated by
    deadlines: dict[str, datetime] = field(default_factory=dict)  # the last one evaluated, by subject
    missed: frozenset[str] = frozenset()  # the subjects whose last deadline was missed


@dataclass(frozen=True)
class DagFacts:
    mirrored: MirroredDag
    state: WatchState
    # By due time: the unfinished, those with no result, the newest WINDOW, and the last success.
    attempts: Sequence[Attempt]
    tasks: Callable[[str], Sequence[Task]]  # of a run's latest attempt, by run id
    listed_at: datetime | None = None  # when Airflow last showed the DAG itself
    fault: ImportFault | None = None
    graph: TaskGraph | None = None
    graph_at: datetime | None = None
    # The longest successes of the last days, for a DAG whose WINDOW is over in a few hours.
    longest: Callable[[], Sequence[Run]] = tuple
    # For such a DAG too: when its runs of the last weeks were due, but for backfills.
    dues: Callable[[], Sequence[datetime]] = tuple
    green_from: Callable[[datetime], Attempt | None] = lambda _: None  # the first success due from then on
    # The newest open problems of each kind and subject, and those of the runs that have changed.
    problems: Callable[[], Sequence[Problem]] = tuple
    open_problems: Callable[[], Sequence[Problem]] = tuple  # all of them, which may be thousands
    open_keys: Callable[[], Container[str]] = tuple  # of those, which are far quicker to read
    edges: Sequence[Edge] = ()  # from the other DAGs that it waits for
    deferred_since: datetime | None = None  # since when something that is due could not be evaluated

    @property
    def is_triggered(self) -> bool:
        """Whether a task of another DAG starts it."""
        return any(edge.kind is EdgeKind.TRIGGER for edge in self.edges)

    @property
    def sensors(self) -> set[str]:
        """The ids of its tasks that wait for another DAG."""
        return {edge.task_id for edge in self.edges if edge.kind is EdgeKind.SENSOR}


def possible_repairs(attempts: Iterable[Attempt]) -> list[Run]:
    """Returns the runs that have just succeeded and may have repaired a problem, however old it is."""
    green = (one for one in attempts if one.run.state is RunState.SUCCESS and not one.evaluated)
    return [one.run for one in green if one.number > 1 or one.run.run_type is not RunType.SCHEDULED]


@dataclass(frozen=True)
class Visibility:
    """What the mirror covers. By default, everything up to `now`."""

    now: datetime
    grace: timedelta
    rules: str = ""  # the fingerprint of those in force
    polled: bool = True  # Airflow's runs were read at `now`
    gaps: Sequence[datetime] = ()  # when each stretch of runs that is still unread was found
    has_every_run: bool = False  # so no DAG's past needs reading
    unreadable: Collection[str] = ()  # DAGs with a row that does not parse
    troubles: Mapping[str, DagTrouble] = field(
        default_factory=dict
    )  # by DAG: why it cannot be watched in full
    degraded: bool = False  # Airflow seems unhealthy, but has not used up its grace
    outage: str | None = None  # past its grace: the component that is down
    in_maintenance: Callable[[Dag, datetime], bool] = lambda *_: False
    pause_is_agreed: Callable[[Dag, datetime], bool] = lambda *_: False  # by a silence at that time
    gated: Collection[tuple[str, str]] = ()  # DAG and run ids that the gate will announce itself
    pools: Mapping[str, Pool] = field(default_factory=dict)
    pool_starts: Mapping[str, datetime] = field(default_factory=dict)  # the last start of a task in each
    backlog_moved_at: datetime | None = None  # the last start of a task while tasks waited for the executor


@dataclass
class Evaluation:
    """What is wrong with one DAG, or with Airflow itself when `dag_id` is None, and what no longer is.

    A problem that it neither finds nor ends stays as it was.
    """

    dag_id: str | None
    rule: DagRule
    findings: list[Finding] = field(default_factory=list)
    endings: dict[str, Ending] = field(default_factory=dict)  # by the problem's key
    dag: Dag | None = None  # its tags and owners decide who is notified

    def end(self, finding: Finding, ending: Ending) -> None:
        self.endings.setdefault(finding.problem_key, ending)

    @property
    def open_findings(self) -> list[Finding]:
        return [one for one in self.findings if one.problem_key not in self.endings]
