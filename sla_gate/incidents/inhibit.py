"""One cause, one page: which incident explains which, and whether the effect is then sent at all."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import takewhile

from sla_gate.detect.blocked_reason import Obstacle
from sla_gate.detect.detectors.missed import RunMissed
from sla_gate.detect.detectors.shared_error import SharedError
from sla_gate.incidents.routing import Router
from sla_gate.model import Finding, Key, Kind, Severity
from sla_gate.model.finding import ALONG_THE_CHAIN
from sla_gate.model.incident import EventType, IncidentState
from sla_gate.model.problem import Problem
from sla_gate.model.progress import API, HALTING, LOGIN
from sla_gate.model.upstream import Trouble, Upstream

_DATABASE, _SCHEDULER = "database", "scheduler"
NOTICED_WITHIN = timedelta(minutes=30)
_CAUSES_FIRST = {kind: place for place, kind in enumerate(Kind)}


def inhibit(
    states: Sequence[IncidentState], router: Router
) -> tuple[list[IncidentState], dict[str, list[Problem]]]:
    """Sets `caused_by` and `inhibited`, given the incidents from oldest to newest.

    Returns those that changed, and by incident the problems that no other incident is sent in place of.
    """
    return _Causes(states, router).apply()


def released_at(
    cause: IncidentState, effect: IncidentState, finding: Finding, router: Router
) -> datetime | None:
    """An effect needs time to pass after its cause has ended. None while the cause is open."""
    if (ended_at := cause.incident.ended_at) is None:
        return None
    wait = router.rule(effect).start_within if effect.incident.dag_id else router.settings.airflow.grace
    return max(ended_at, finding.catching_up_until or ended_at) + wait


class _Causes:
    def __init__(self, states: Sequence[IncidentState], router: Router) -> None:
        self._router = router
        self._latest = {state.key: state for state in states}
        self._by_id = {state.id: state for state in states}
        self._by_dag: dict[str | None, list[IncidentState]] = {}
        for state in self._latest.values():
            self._by_dag.setdefault(state.incident.dag_id, []).append(state)
        self._parents: dict[str, IncidentState] = {}

    def apply(self) -> tuple[list[IncidentState], dict[str, list[Problem]]]:
        effects = [state for state in self._by_id.values() if state.is_open or self._came_and_went(state)]
        causes: dict[str, list[tuple[Problem, IncidentState | None]]] = {}
        # The oldest comes last, so in a cycle it is the one left without a cause.
        for state in sorted(effects, key=_age, reverse=True):
            causes[state.id] = [(problem, self._cause_of(state, problem)) for problem in _lead_first(state)]
            if all(cause for _, cause in causes[state.id]) and (parent := causes[state.id][0][1]):
                self._parents[state.id] = parent
        moved, unexplained = [], {}
        for state in effects:
            before = state.incident.caused_by, state.incident.inhibited
            unexplained[state.id] = self._assign(state, causes[state.id])
            if before != (state.incident.caused_by, state.incident.inhibited):
                moved.append(state)
        return moved, unexplained

    def _came_and_went(self, state: IncidentState) -> bool:
        incident = state.incident
        unsent = bool(state.notified) or (incident.count > state.reported and not incident.inhibited)
        return incident.ended_at == self._router.now and unsent and bool(state.problems)

    def _cause_of(self, state: IncidentState, problem: Problem) -> IncidentState | None:
        for cause in self._direct_causes(state, problem):
            if all(one is not state for one in (cause, *self._ancestors(cause))):
                return cause
        return None

    def _direct_causes(self, state: IncidentState, problem: Problem) -> Iterator[IncidentState]:
        finding = problem.finding
        error = self._by_id.get(problem.shared_id or "")
        if error and (error.is_open or problem.ending) and not self._router.is_silenced(error):
            yield error
        if isinstance(finding.detail, SharedError) and finding.detail.reason.lost_by_airflow:
            yield from (one for one in self._by_dag[None] if _is_outage_at(one, finding.since))
        yield from (
            cause for cause in self._upstream_of(finding) if self._still_explains(cause, state, finding)
        )
        causes = list(self._outcomes_of(finding))
        if not state.notified and _may_be_inhibited(finding):
            causes[:0] = filter(None, map(self._latest.get, _keys_that_explain(finding)))
            last = self._by_id.get(state.incident.caused_by or "")
            if (
                last
                and (ended_at := last.incident.ended_at)
                and (finding.kind is not Kind.FAILED or finding.since <= ended_at)
            ):
                causes.append(last)
        yield from (
            one for one in causes if self._still_explains(one, state, finding) and self._inhibits(one, state)
        )

    def _outcomes_of(self, warning: Finding) -> Iterator[IncidentState]:
        """The critical incident that a warning led to. It is the cause even if the warning was sent."""
        if warning.kind not in (Kind.SLOW, Kind.WILL_BE_LATE):
            return
        for other in filter(_is_failed_or_late, self._by_dag[warning.dag_id]):
            if warning.run_id and any(one.finding.run_id == warning.run_id for one in other.open_problems):
                yield other
        if warning.kind is Kind.SLOW and not warning.subject:
            yield from filter(_is_missed_for_a_slot, self._by_dag[warning.dag_id])
        if warning.subject == ALONG_THE_CHAIN:
            yield from (one for one in self._by_dag[warning.dag_id] if _is_late_for(one, warning))

    def _upstream_of(self, finding: Finding) -> Iterator[IncidentState]:
        """The root's incidents. If none of them pages anyone, a DAG in between may stand in for it."""
        if finding.caused_by is None:
            return
        root, named = finding.upstream, self._latest.get(finding.caused_by)
        of_root = [
            one
            for one in self._by_dag.get(finding.caused_by[1], ())
            if one is named or (root and any(p.finding.is_about(root) for p in one.open_problems))
            if not (root and _began_after(one, root))
        ]
        of_root.sort(key=lambda one: (not one.is_open, not self._pages(one), one is not named))
        if root and not any(one.is_open and self._pages(one) for one in of_root):
            for dag_id in root.via:
                for one in self._by_dag.get(dag_id, ()):
                    has_same_root = one.incident.finding.caused_by == finding.caused_by
                    if has_same_root and one.is_open and self._pages(one):
                        yield one
        yield from of_root

    def _pages(self, state: IncidentState) -> bool:
        return state.incident.severity is Severity.CRITICAL and self._router.can_reach_a_channel(state)

    def _ancestors(self, state: IncidentState) -> Iterator[IncidentState]:
        while parent := self._parents.get(state.id):
            yield (state := parent)

    def _still_explains(self, cause: IncidentState, effect: IncidentState, finding: Finding) -> bool:
        until = released_at(cause, effect, finding, self._router)
        return until is None or self._router.now < until

    def _inhibits(self, cause: IncidentState, effect: IncidentState) -> bool:
        if cause.incident.kind is Kind.SHARED_ERROR:
            return effect.incident.dag_id in cause.members  # for other DAGs, the member in between decides
        if effect.incident.severity is Severity.WARNING:
            return True
        if cause.incident.severity is Severity.WARNING or cause.historic or cause.is_excused:
            return False  # it pages nobody
        if cause.incident.dag_id not in (None, effect.incident.dag_id):
            return self._router.can_reach_a_channel(cause)
        # Whoever silences an outage or a pause expects the runs that it stops.
        is_expected = cause.incident.dag_id is None or cause.incident.kind is Kind.DAG_UNAVAILABLE
        return is_expected or not self._router.is_silenced(cause)

    def _assign(
        self, state: IncidentState, causes: Sequence[tuple[Problem, IncidentState | None]]
    ) -> list[Problem]:
        """An incident is sent as soon as one of its problems is not inhibited. Returns those."""
        explained = [(problem, *self._root_of(state, problem, cause)) for problem, cause in causes]
        # The problem with the least explanation describes the incident.
        lead, root, is_inhibited = min(explained, key=lambda one: (one[2], one[1] is not None))
        if lead is not explained[0][0]:
            state.change(finding=lead.finding)
        incident, now = state.incident, self._router.now
        # What has been sent stays an incident in its own right.
        inhibited, caused_by = is_inhibited and not state.notified, root.id if root else None
        if state.notified and lead.finding.caused_by:  # people have read of its cause, so it keeps one
            caused_by = caused_by or incident.caused_by
        if (caused_by, inhibited) != (incident.caused_by, incident.inhibited):
            if inhibited:
                state.log(EventType.INHIBITED, now, f"Not sent, because incident {caused_by} explains it.")
            elif incident.inhibited:
                state.log(EventType.RELEASED, now, f"Incident {incident.caused_by} no longer explains it.")
            state.change(caused_by=caused_by, inhibited=inhibited)
        return [problem for problem, _, is_inhibited in explained if not is_inhibited]

    def _root_of(
        self, state: IncidentState, problem: Problem, cause: IncidentState | None
    ) -> tuple[IncidentState | None, bool]:
        """The furthest cause that inhibits the problem, or else the root; and whether one does."""
        chain = (
            list(takewhile(lambda one: one is not state, [cause, *self._ancestors(cause)])) if cause else []
        )
        error = next((one for one in chain if one.incident.kind is Kind.SHARED_ERROR), None)
        chain = chain[: chain.index(error) + 1] if error else chain  # it is sent, whatever explains it
        inhibitors = (
            [one for one in chain if self._inhibits(one, state)] if _may_be_inhibited(problem.finding) else []
        )
        return error or next(reversed(inhibitors or chain), None), bool(inhibitors)


def _lead_first(state: IncidentState) -> list[Problem]:
    """The open ones, or else those that have just ended. A shared error, which has none, counts as one."""
    lead = state.incident.finding
    problems = state.open_problems or list(state.problems.values()) or [Problem(lead)]
    problems.sort(key=lambda one: (one.key == lead.problem_key, one.finding.weight), reverse=True)
    return problems


def _age(state: IncidentState) -> tuple[object, ...]:
    incident = state.incident
    return incident.opened_at, _CAUSES_FIRST[incident.kind], incident.finding.since, incident.id


def _may_be_inhibited(finding: Finding) -> bool:
    return not (finding.notify_now or finding.is_deadline or finding.kind is Kind.SHARED_ERROR)


def _began_after(failure: IncidentState, root: Upstream) -> bool:
    """Whether it is about a later failure of the root's DAG than the one that is to blame."""
    is_of_that_run = any(one.finding.run_id == root.run_id for one in failure.problems.values())
    return root.trouble is Trouble.FAILED and failure.incident.since > root.since and not is_of_that_run


def _is_outage_at(state: IncidentState, moment: datetime) -> bool:
    """Airflow notices a lost task only some minutes after it is back."""
    incident = state.incident
    until = incident.ended_at + NOTICED_WITHIN if incident.ended_at else moment
    return incident.kind is Kind.AIRFLOW_DOWN and incident.since <= moment <= until


def _is_failed_or_late(state: IncidentState) -> bool:
    incident = state.incident
    critical = incident.severity is Severity.CRITICAL
    return incident.kind in (Kind.FAILED, Kind.LATE) and critical and state.is_open


def _is_missed_for_a_slot(state: IncidentState) -> bool:
    detail = state.incident.finding.detail
    return (
        state.is_open and isinstance(detail, RunMissed) and detail.reason.obstacle is Obstacle.MAX_ACTIVE_RUNS
    )


def _is_late_for(state: IncidentState, forecast: Finding) -> bool:
    return (
        state.is_open
        and state.incident.kind is Kind.LATE
        and forecast.due is not None
        and forecast.due <= state.bad_at
    )


def _keys_that_explain(finding: Finding) -> Iterator[Key]:
    yield from ((Kind.AIRFLOW_DOWN, None, subject) for subject in _outages_that_explain(finding))
    yield from ((Kind(kind), finding.dag_id, "") for kind in finding.kind.inhibited_by)
    if finding.kind is Kind.WILL_BE_LATE and finding.caused_by:
        yield Kind.WILL_BE_LATE, finding.dag_id, ALONG_THE_CHAIN


def _outages_that_explain(finding: Finding) -> tuple[str, ...]:
    if finding.kind.needs_scheduler:
        return HALTING if finding.detail.needs_scheduler else (API, LOGIN, _DATABASE)
    if finding.kind is Kind.DAG_UNAVAILABLE:
        return (_DATABASE,)
    if finding.kind is not Kind.AIRFLOW_DOWN or finding.subject in (API, LOGIN, _DATABASE):
        return ()
    return (_DATABASE,) if finding.subject == _SCHEDULER else (_DATABASE, _SCHEDULER)
