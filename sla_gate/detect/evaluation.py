"""What an evaluation knows beside one DAG's facts and rule, and what comes out of it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from sla_gate.config import DagRule
from sla_gate.model import Dag, Finding, Key, Kind, Pool

RUN_KINDS = frozenset({Kind.FAILED, Kind.EMPTY, Kind.SLOW, Kind.LATE, Kind.WILL_BE_LATE})


@dataclass(frozen=True)
class Visibility:
    """What the mirror covers. By default, everything up to `now`."""

    now: datetime
    grace: timedelta
    polled: bool = True  # Airflow's runs were read at `now`
    gaps: Sequence[datetime] = ()  # when each stretch of runs that is still unread was found
    has_every_run: bool = False  # so no DAG's past needs reading
    unreadable: Collection[str] = ()  # DAGs with a row that does not parse
    degraded: bool = False  # Airflow seems unhealthy, but has not used up its grace
    outage: str | None = None  # past its grace: the component that is down
    in_maintenance: Callable[[datetime], bool] = lambda _: False
    pause_is_agreed: Callable[[Dag, datetime], bool] = lambda *_: False  # by a silence at that time
    gated: Collection[tuple[str, str]] = ()  # DAG and run ids that the gate will announce itself
    pools: Mapping[str, Pool] = field(default_factory=dict)
    pool_starts: Mapping[str, datetime] = field(default_factory=dict)  # the last start of a task in each


@dataclass(frozen=True)
class Recovery:
    """A good run, which ends incidents about the same or earlier data that began before it ended."""

    kinds: frozenset[Kind]
    covers: datetime
    at: datetime
    summary: str
    subject: str | None = None  # None stands for every subject
    notify_now: bool = False  # sent at once even if the incident has been flapping
    run_id: str | None = None  # if given, it ends only incidents about this run
    dedup_key: str | None = None  # if given, only those about this occurrence


@dataclass
class Evaluation:
    """What is wrong with one DAG, or with Airflow itself when `dag_id` is None."""

    dag_id: str | None
    rule: DagRule
    findings: list[Finding] = field(default_factory=list)
    # Later facts about a run that may have been reported. They change an open incident's text, and no more.
    revisions: list[Finding] = field(default_factory=list)
    recoveries: list[Recovery] = field(default_factory=list)
    # An open incident of one of these kinds ends if it is not among the findings.
    settled: set[Kind] = field(default_factory=set)
    pending: set[Key] = field(default_factory=set)  # maybe still true, though not among the findings
    ending: str | None = None  # what to say of those, in place of the kind's usual words
    endings: dict[Key, str] = field(default_factory=dict)  # what to say of one of them; beats `ending`
    dag: Dag | None = None  # its tags and owners decide who is notified
