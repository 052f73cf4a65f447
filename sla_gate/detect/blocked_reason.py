"""Why a DAG's runs are not being created or started. This is the only wording of each reason."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sla_gate.detect.auto_sla import LONGEST_QUEUE
from sla_gate.detect.context import DagContext
from sla_gate.detect.detectors.airflow_down import clause
from sla_gate.humanize import plural
from sla_gate.model import Dag, ImportFault, RunState
from sla_gate.model.progress import UNREADABLE
from sla_gate.model.words import Word

# How long a run may hold the last of `max_active_runs` before the runs behind it count as held up.
LEAST_WAIT = timedelta(hours=1)
WAIT_FACTOR = 3
WAIT_WITHOUT_HISTORY = timedelta(days=1)


class Obstacle(Word):
    OUTAGE = "outage"
    BROKEN = "broken"
    MISSING = "missing"
    PAUSED = "paused"
    MAX_ACTIVE_RUNS = "max_active_runs"
    NO_NEXT_RUN = "no_next_run"
    NOT_DUE = "not_due"
    NOT_STARTED = "not_started"
    NONE = "none"


@dataclass(frozen=True)
class Reason:
    obstacle: Obstacle
    name: str = ""  # the component that is down, the file that is broken, or when the next run is due
    count: int = 0  # of active runs

    @property
    def predicate(self) -> str:
        """Completes a sentence about a DAG that is unavailable."""
        if self.obstacle is Obstacle.BROKEN:
            return f"cannot be loaded: {self.name or 'its file'} has an import error"
        if self.obstacle is Obstacle.MISSING:
            return "is missing from Airflow, which lists no import error for it"
        return "is paused"

    def __str__(self) -> str:
        match self.obstacle:
            case Obstacle.OUTAGE if self.name in UNREADABLE:  # it is still read after the outage
                return "Airflow could not be read at the time."
            case Obstacle.OUTAGE:
                return f"{clause(self.name)}."
            case Obstacle.MAX_ACTIVE_RUNS:
                return f"The DAG is at its max_active_runs: {plural(self.count, 'run')} still running."
            case Obstacle.NO_NEXT_RUN:
                return "Airflow announces no next run. Check whether the DAG's end_date has passed."
            case Obstacle.NOT_DUE:
                return f"Airflow's next run of it is due only {self.name}."
            case Obstacle.NOT_STARTED:
                return "Nothing started the DAG."
            case Obstacle.NONE:
                return "Airflow shows no reason: the DAG is unpaused and below its max_active_runs."
            case _:
                return f"The DAG {self.predicate}."


def unavailability(dag: Dag, fault: ImportFault | None) -> Reason | None:
    if fault or dag.broken:
        return Reason(Obstacle.BROKEN, fault.file if fault else "")
    if not dag.active:
        return Reason(Obstacle.MISSING)
    return Reason(Obstacle.PAUSED) if dag.paused else None


def obstacle(context: DagContext) -> Reason | None:
    """What keeps the whole DAG from making progress."""
    if context.visibility.outage:
        return Reason(Obstacle.OUTAGE, context.visibility.outage)
    return unavailability(context.dag, context.facts.fault)


def why_not_started(context: DagContext) -> Reason:
    if reason := obstacle(context):
        return reason
    if holders := _slot_holders(context):
        return Reason(Obstacle.MAX_ACTIVE_RUNS, count=len(holders))
    return Reason(Obstacle.NONE)


def why_not_created(context: DagContext) -> Reason:
    if (reason := why_not_started(context)).obstacle is not Obstacle.NONE:
        return reason
    if not (context.dag.schedule or context.rule.schedule):
        return Reason(Obstacle.NOT_STARTED)
    if (due := context.facts.mirrored.expected) and due > context.now:
        return Reason(Obstacle.NOT_DUE, context.when(due))
    return Reason(Obstacle.NO_NEXT_RUN) if context.dag.schedule and not context.dag.next_due else reason


def estimate_end_of_wait(context: DagContext) -> datetime | None:
    """Returns until when runs behind `max_active_runs` are only waiting their turn. Asks for past runs."""
    if not (holders := _slot_holders(context)) or obstacle(context):
        return None
    context.require_past()
    longest = max((one.run.duration or timedelta() for one in context.good_runs), default=None)
    wait = WAIT_WITHOUT_HISTORY if longest is None else max(LEAST_WAIT, longest * WAIT_FACTOR)
    # A run that has had to wait, for a sensor or a slot, is not hung while it goes from task to task,
    # or waits in a queue that moves.
    running = (one for one in context.unfinished if one.run.state is RunState.RUNNING)
    tasks = [task for one in running for task in context.tasks(one)]
    progress = (task.ended if task.done else task.started for task in tasks)
    moved_at = context.visibility.backlog_moved_at
    in_line = (
        min(moved_at + context.rule.start_within, task.waiting_since + LONGEST_QUEUE)
        for task in tasks
        if moved_at and task.waiting_since
    )
    return max([max([*holders, *filter(None, progress)]) + wait, *in_line])


def slot_freed_at(context: DagContext) -> datetime | None:
    """When the DAG last came down from its `max_active_runs`."""
    runs = [one.run for one in context.runs if one.run.started]
    end = max((run.ended for run in runs if run.ended), default=None)
    if end is None or context.dag.max_active_runs is None:
        return None
    active = sum(run.attempt <= end and (run.ended or end) >= end for run in runs)
    return end if active >= context.dag.max_active_runs else None


def _slot_holders(context: DagContext) -> list[datetime]:
    """The starts of the running runs, if they are all that the DAG may have."""
    starts = [one.run.attempt for one in context.unfinished if one.run.state is RunState.RUNNING]
    most = context.dag.max_active_runs
    return starts if most is not None and len(starts) >= most else []
