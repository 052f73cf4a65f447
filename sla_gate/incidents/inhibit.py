"""One cause, one page: which incident explains which, and whether the effect is then sent at all."""

from collections.abc import Iterator, Mapping

from sla_gate.detect.detectors.airflow_down import HALTING
from sla_gate.detect.upstream.forecast import ALONG_THE_CHAIN
from sla_gate.incidents.routing import Router
from sla_gate.model import Finding, Key, Kind, Severity
from sla_gate.model.incident_event import EventType
from sla_gate.model.incident_state import IncidentState
from sla_gate.model.progress import API, LOGIN

_DATABASE, _SCHEDULER = "database", "scheduler"
_CAUSES_FIRST = {kind: place for place, kind in enumerate(Kind)}


def inhibit(latest: Mapping[Key, IncidentState], router: Router) -> list[IncidentState]:
    """Sets `caused_by` and `inhibited`, given the newest incident of each key. Returns those that changed."""
    return _Causes(latest, router).apply()


class _Causes:
    def __init__(self, latest: Mapping[Key, IncidentState], router: Router) -> None:
        self._latest = latest
        self._router = router
        self._by_id = {state.id: state for state in latest.values()}
        self._by_run: dict[tuple[str | None, str | None], list[IncidentState]] = {}
        self._by_dag: dict[str | None, list[IncidentState]] = {}
        for state in latest.values():
            self._by_dag.setdefault(state.incident.dag_id, []).append(state)
            self._by_run.setdefault((state.incident.dag_id, state.incident.run_id), []).append(state)
        self._parents: dict[str, IncidentState] = {}

    def apply(self) -> list[IncidentState]:
        effects = [state for state in self._latest.values() if state.is_open or self._came_and_went(state)]
        # The oldest comes last, so in a cycle it is the one left without a cause.
        for state in sorted(effects, key=_age, reverse=True):
            for cause in self._direct_causes(state):
                if all(one is not state for one in (cause, *self._ancestors(cause))):
                    self._parents[state.id] = cause
                    break
        return [state for state in effects if self._assign(state)]

    def _came_and_went(self, state: IncidentState) -> bool:
        incident = state.incident
        unsent = not state.notified and incident.count > state.reported
        return incident.ended_at == self._router.now and unsent and not incident.inhibited

    def _direct_causes(self, state: IncidentState) -> Iterator[IncidentState]:
        finding = state.incident.finding
        yield from (cause for cause in self._upstream_of(finding) if self._still_explains(cause, state))
        causes = list(self._outcomes_of(finding))
        if _may_be_inhibited(state):
            causes[:0] = filter(None, map(self._latest.get, _keys_that_explain(finding)))
            if (last := self._by_id.get(state.incident.caused_by or "")) and not last.is_open:
                causes.append(last)
        yield from (one for one in causes if self._still_explains(one, state) and self._inhibits(one, state))

    def _outcomes_of(self, warning: Finding) -> Iterator[IncidentState]:
        """The failure or lateness that a warning led to. It is the cause even if the warning was sent."""
        if warning.kind in (Kind.SLOW, Kind.WILL_BE_LATE) and warning.run_id:
            yield from filter(_is_failed_or_late, self._by_run[warning.dag_id, warning.run_id])
        if warning.kind is Kind.WILL_BE_LATE and warning.subject == ALONG_THE_CHAIN:
            yield from (one for one in self._by_dag[warning.dag_id] if _is_late_for(one, warning))

    def _upstream_of(self, finding: Finding) -> Iterator[IncidentState]:
        """The root's incidents. If none of them pages anyone, a DAG in between may stand in for it."""
        if finding.caused_by is None:
            return
        root, named = finding.upstream, self._latest.get(finding.caused_by)
        of_root = [
            one
            for one in self._by_dag.get(finding.caused_by[1], ())
            if one is named or (root and one.is_open and one.incident.finding.is_about(root))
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
        return state.incident.severity is Severity.CRITICAL and not self._router.is_silenced(state)

    def _ancestors(self, state: IncidentState) -> Iterator[IncidentState]:
        while parent := self._parents.get(state.id):
            yield (state := parent)

    def _still_explains(self, cause: IncidentState, effect: IncidentState) -> bool:
        """An effect needs time to pass after its cause has ended."""
        router, ended_at = self._router, cause.incident.ended_at
        if ended_at is None:
            return True
        wait = router.rule(effect).start_within if effect.incident.dag_id else router.settings.airflow.grace
        return router.now < max(ended_at, effect.incident.finding.catching_up_until or ended_at) + wait

    def _inhibits(self, cause: IncidentState, effect: IncidentState) -> bool:
        if effect.incident.severity is Severity.WARNING:
            return True
        if cause.incident.severity is Severity.WARNING or cause.historic or cause.is_excused:
            return False  # it pages nobody
        # Whoever silences an outage or a pause expects the runs that it stops.
        expected = cause.incident.dag_id is None or (
            cause.incident.kind is Kind.DAG_UNAVAILABLE and cause.incident.dag_id == effect.incident.dag_id
        )
        return expected or not self._router.is_silenced(cause)

    def _assign(self, state: IncidentState) -> bool:
        """The cause is the furthest one that inhibits it, or else the root."""
        chain = list(self._ancestors(state))
        inhibitors = [one for one in chain if self._inhibits(one, state)] if _may_be_inhibited(state) else []
        cause = next(reversed(inhibitors or chain), None)
        incident, inhibited, now = state.incident, bool(inhibitors), self._router.now
        caused_by = cause.id if cause else None
        if state.notified and incident.finding.caused_by:  # people have read of its cause, so it keeps one
            caused_by = caused_by or incident.caused_by
        if (caused_by, inhibited) == (incident.caused_by, incident.inhibited):
            return False
        if inhibited:
            state.log(EventType.INHIBITED, now, f"Not sent, because incident {caused_by} explains it.")
        elif incident.inhibited:
            state.log(EventType.RELEASED, now, f"Incident {incident.caused_by} no longer explains it.")
        state.change(caused_by=caused_by, inhibited=inhibited)
        return True


def _age(state: IncidentState) -> tuple[object, ...]:
    incident = state.incident
    return incident.opened_at, _CAUSES_FIRST[incident.kind], incident.finding.since, incident.id


def _may_be_inhibited(state: IncidentState) -> bool:
    """What has been sent stays an incident in its own right."""
    finding = state.incident.finding
    return not (state.notified or finding.notify_now or finding.is_deadline)


def _is_failed_or_late(state: IncidentState) -> bool:
    incident = state.incident
    critical = incident.severity is Severity.CRITICAL
    return incident.kind in (Kind.FAILED, Kind.LATE) and critical and state.is_open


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
        return HALTING
    if finding.kind is Kind.DAG_UNAVAILABLE:
        return (_DATABASE,)
    if finding.kind is not Kind.AIRFLOW_DOWN or finding.subject in (API, LOGIN, _DATABASE):
        return ()
    return (_DATABASE,) if finding.subject == _SCHEDULER else (_DATABASE, _SCHEDULER)
