"""Runs a rule file over the mirror, through the watch's own detectors. Nothing is sent or stored."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime

from sla_gate.airflow import Airflow
from sla_gate.alerts import Mailing, merge
from sla_gate.config import Settings
from sla_gate.detect.context import RECHECK, DagContext
from sla_gate.detect.evaluate import evaluate_dag
from sla_gate.history.progress import Progress, no_progress
from sla_gate.history.routine import routine_until
from sla_gate.history.timeline import Timeline
from sla_gate.incidents.tracker import IncidentTracker
from sla_gate.model import Dag, Notice
from sla_gate.model.incident_state import IncidentState
from sla_gate.store import Transaction
from sla_gate.store.mirror import dags, past
from sla_gate.store.report_queries import Period

# A run's tasks are read no more often than this share of its age, so a run that hung for weeks is quick.
LEAST_STEP = 0.02


@dataclass(frozen=True)
class Queued:
    at: datetime
    channel: str
    notice: Notice


def replay(
    tx: Transaction,
    airflow: Airflow | None,
    settings: Settings,
    period: Period,
    progress: Progress = no_progress,
) -> list[Queued]:
    """What a watch that began with the period would have sent. Task limits and forecasts need `airflow`."""
    rules, known = settings.rules.or_everything(), dags.known(tx)
    sent: list[Queued] = []
    for done, dag in enumerate(known.values(), start=1):
        # A DAG that has left Airflow is of no concern once its last run is over.
        if (rule := rules.for_dag(dag)) and past.has_runs(
            tx, dag.dag_id, None if dag.active else period.since
        ):
            rule = rule if airflow else rule.model_copy(update={"tasks": {}})
            sent += _follow(Timeline(tx, airflow, settings, dag, rule, period.since), dag, settings, period)
        progress("Replaying DAGs", done, len(known))
    return sorted(sent, key=lambda one: one.at)


def mailings(sent: list[Queued], settings: Settings) -> Mapping[str, list[Mailing]]:
    """Each channel's messages, with storms merged into digests as delivery would."""
    messages = {}
    for name, channel in settings.channels.items():
        queued = [(one.at, one.notice) for one in sent if one.channel == name]
        messages[name] = merge(queued) if channel.read_by_people else [Mailing(at, (n,)) for at, n in queued]
    return messages


def _follow(timeline: Timeline, dag: Dag, settings: Settings, period: Period) -> Iterator[Queued]:
    states: list[IncidentState] = []
    marks: set[str] = set()
    now: datetime | None = timeline.since
    recheck_at = None
    while now and now < period.until:
        timeline.advance(now)
        timeline.announce()
        has_incident = any(state.is_open for state in states)
        context = timeline.evaluate(evaluate_dag, has_incident=has_incident, everything=True)
        if states or context.evaluation.findings:
            tracker = IncidentTracker(states, marks, settings, now, first_poll=now == period.since)
            tracker.enter(context.evaluation)
            yield from (Queued(now, channel, notice) for channel, notice in tracker.notify())
            states = [replace(state, new_events=()) for state in tracker.states if state.tracked]
        elif (until := routine_until(context, timeline.upcoming())) and until < period.until:
            timeline.pass_over(now := until)
            continue
        # The watch checks a finding again each minute, in case its cause has ended. Here, once will do.
        recheck_at = now + RECHECK if context.evaluation.findings and now != recheck_at else None
        moments = [timeline.next_change, recheck_at]
        if dag.active or moments[0]:
            moments += [
                context.limit_at,
                _next_task_check(timeline, context),
                *(state.due_at for state in states),
            ]
            moments.append(settings.maintenance_until(now) if states else None)
        now = min((moment for moment in moments if moment and moment > now), default=None)


def _next_task_check(timeline: Timeline, context: DagContext) -> datetime | None:
    """When the watch would have read a run's tasks again, for a forecast or a task's limit."""
    started = timeline.follows_tasks
    if started is None or context.wake_at is None:
        return None
    return max(context.wake_at, context.now + (context.now - started) * LEAST_STEP)
