"""Compares findings with the incidents that exist: opens, joins, reopens and ends them."""

import hashlib
from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property

from sla_gate.config import DagRule, Settings
from sla_gate.detect.evaluation import Evaluation, Recovery
from sla_gate.incidents import dedup, on_call
from sla_gate.incidents.inhibit import inhibit
from sla_gate.incidents.notify import Addressed, Notifications
from sla_gate.incidents.routing import Router
from sla_gate.incidents.sanitize import sanitized, stored_key
from sla_gate.model import Dag, Event, Finding, Incident, Key, Kind, Text
from sla_gate.model.failure import Diagnosis
from sla_gate.model.incident_event import SYSTEM, EventType
from sla_gate.model.incident_state import IncidentState
from sla_gate.model.silence import Silence
from sla_gate.redaction import redact

REOPEN_WITHIN = timedelta(minutes=30)
REOPEN_BY_A_RUN_WITHIN = timedelta(hours=2)  # so that a DAG which fails once an hour is one incident
HOLD_MARGIN = timedelta(minutes=15)
HISTORIC_AFTER = timedelta(days=1)


class IncidentTracker:
    """The tracked incidents at one moment. It changes the states and marks it is given, and does no I/O."""

    def __init__(
        self,
        states: Iterable[IncidentState],
        marks: set[str],
        settings: Settings,
        now: datetime,
        *,
        first_poll: bool = False,
    ) -> None:
        self.states = sorted(states, key=lambda state: (state.incident.opened_at, state.is_open))
        self.marks = marks
        self._settings = settings
        self._now = now
        self._first_poll = first_poll
        self._rules: dict[str, DagRule] = {}
        self._evaluated: set[str | None] = set()
        self._latest: dict[str | None, dict[Key, IncidentState]] = {}
        for state in self.states:
            self._latest.setdefault(state.incident.dag_id, {})[state.key] = state

    def enter(self, evaluation: Evaluation) -> None:
        self._evaluated.add(evaluation.dag_id)
        if evaluation.dag_id:
            self._rules[evaluation.dag_id] = evaluation.rule
        for finding in evaluation.findings:
            self._enter_finding(finding)
        for finding in evaluation.revisions:
            state = self._latest.get(finding.dag_id, {}).get(stored_key(finding.key))
            if state and state.is_open and state.incident.finding.dedup_key == finding.dedup_key:
                self._refresh(state, finding)
        found = set(map(stored_key, {finding.key for finding in evaluation.findings} | evaluation.pending))
        for state in self._latest.get(evaluation.dag_id, {}).values():
            if dag := evaluation.dag:
                state.dag = Dag(dag.dag_id, dag.paused, tags=dag.tags, owners=dag.owners)
            if state.incident.kind in evaluation.settled and state.key not in found:
                state.dismissed = False
                if state.is_open:
                    usual = state.incident.finding.at(self._now).ending
                    self._end(state, evaluation.endings.get(state.key) or evaluation.ending or usual)
            for recovery in evaluation.recoveries:
                if state.is_open and _recovers(recovery, state):
                    self._end(state, recovery.summary, at_once=recovery.notify_now)

    def attach_diagnosis(self, key: Key, dedup_key: str, diagnosis: Diagnosis) -> bool:
        """False if the incident has ended, or has moved on to another run."""
        state = self._latest.get(key[1], {}).get(key)
        if not (state and state.is_open and state.incident.finding.dedup_key == dedup_key):
            return False
        before = state.incident.finding
        state.change(finding=sanitized(replace(before, diagnosis=diagnosis), self._secrets))
        sent, updated = dedup.mark(before, dedup.ANNOUNCED), dedup.mark(before, dedup.DIAGNOSED)
        if diagnosis.is_news_after(before.diagnosis) and sent in self.marks and updated not in self.marks:
            self.marks.add(updated)
            self._update(state, "The diagnosis has arrived.")
            state.due_at = self._now
        return True

    def resolve(self, ids: Collection[str], ending: str, actor: str) -> list[Addressed]:
        """Ends incidents by hand, and with them what they inhibit about the same run."""
        chosen = [state for state in self.states if state.id in ids and state.is_open]
        runs = {(state.id, state.incident.dag_id, state.incident.run_id) for state in chosen}
        chosen += [
            state
            for state in self.states
            if state.is_open and state.id not in ids and state.incident.inhibited and state.incident.run_id
            if (state.incident.caused_by, state.incident.dag_id, state.incident.run_id) in runs
        ]
        for state in chosen:
            self._end(state, f"{state.incident.dag_id or state.incident.kind}: {ending}", actor, at_once=True)
            state.resolved, state.dismissed = True, state.incident.finding.dedup_key is None
            state.reported = state.incident.count
        router = Router(self._settings, self._now)
        return [notice for state in chosen for notice in Notifications(state, router).ending()]

    def notify(self, silences: Collection[Silence] = ()) -> list[Addressed]:
        """Call after the last `enter`. Gives each notice that is due, with its channel."""
        router = Router(self._settings, self._now, silences, self._rules)
        latest = {key: state for states in self._latest.values() for key, state in states.items()}
        moved = inhibit(latest, router)
        # Only what this call concerns is routed: a gate in CI may have another rule file than the watch.
        concerned = [*moved, *filter(self._is_concerned, self.states)]
        ids = {id_ for state in concerned for id_ in (state.id, state.incident.caused_by)}
        by_id = {state.id: state for state in self.states}
        effects: dict[str, list[IncidentState]] = {}
        for state in self.states:
            if state.is_open and state.incident.caused_by:
                effects.setdefault(state.incident.caused_by, []).append(state)
        notices: list[Addressed] = []
        for state in self.states:
            if state.id in ids:
                cause = by_id.get(state.incident.caused_by or "")
                notices += Notifications(
                    state, router, cause, effects.get(state.id, ()), self._first_poll
                ).due()
            state.tracked = self._is_tracked(state)
        for _, notice in notices:
            if notice.incident.finding.dedup_key and notice.event not in (Event.REMINDER, Event.ENDED):
                self.marks.add(dedup.mark(notice.incident.finding, dedup.ANNOUNCED))
        return notices

    def _is_concerned(self, state: IncidentState) -> bool:
        return state.incident.dag_id in self._evaluated or bool(state.due_at and state.due_at <= self._now)

    def _is_tracked(self, state: IncidentState) -> bool:
        ended_at = state.incident.ended_at
        if ended_at is None or state.due_at or state.dismissed:
            return True
        return self._now < ended_at + REOPEN_BY_A_RUN_WITHIN

    @cached_property
    def _secrets(self) -> tuple[str, ...]:
        return self._settings.secrets()

    def _enter_finding(self, finding: Finding) -> None:
        state = self._latest.get(finding.dag_id, {}).get(stored_key(finding.key))
        if finding.dedup_key is None:
            if state and state.is_open:
                self._refresh(state, finding)
            elif not (state and state.dismissed and finding.severity.rank <= state.incident.severity.rank):
                self._open(finding, state)
            return
        if not (state and state.is_open):
            if dedup.is_news(finding, self.marks):
                self._open(finding, state)
        elif finding.dedup_key == state.incident.finding.dedup_key:
            self._refresh(state, finding)
        elif dedup.is_news(finding, self.marks):
            self._join(state, finding)
        self.marks |= dedup.marks_to_keep(finding, self.marks)

    def _open(self, finding: Finding, earlier: IncidentState | None) -> None:
        finding = sanitized(finding, self._secrets)
        if earlier and self._reopen(earlier, finding):
            return
        identity = (self._settings.airflow.url, *finding.key, self._now, earlier and earlier.id)
        incident_id = hashlib.sha256(repr(identity).encode()).hexdigest()[:12]
        incident = Incident(
            incident_id, finding, finding.severity, self._now, first_due=finding.due, last_due=finding.due
        )
        state = IncidentState(incident, finding.since, finding.covers)
        state.historic = self._first_poll and self._is_old(finding)
        state.log(EventType.OPENED, self._now, finding.at(self._now).summary)
        if earlier:
            earlier.dismissed = False
        self.states.append(state)
        self._latest.setdefault(finding.dag_id, {})[finding.key] = state

    def _is_old(self, finding: Finding) -> bool:
        return finding.kind is Kind.FAILED and self._now - finding.since > HISTORIC_AFTER

    def _reopen(self, state: IncidentState, finding: Finding) -> bool:
        gap = self._now - (state.incident.ended_at or self._now)
        if state.resolved or gap >= _reopens_within(finding):
            # A new incident takes its place, so an end that was held back must go first.
            state.hold = timedelta(0)
            return False
        state.log(EventType.REOPENED, self._now, finding.at(self._now).summary)
        if state.notified or state.reported_at:
            state.hold = min(max(state.hold, REOPEN_WITHIN, gap + HOLD_MARGIN), REOPEN_BY_A_RUN_WITHIN)
        if not state.notified:  # people know that it ended, so for them it starts afresh
            state.change(severity=finding.severity, acknowledged_by=None, acknowledged_at=None)
            state.unanswered_since, state.escalations = None, 0
        state.change(ended_at=None, ending=None)
        state.bad_at, state.covers = finding.since, finding.covers
        if finding.dedup_key:
            self._count(state, finding)
        self._lead(state, finding)
        return True

    def _join(self, state: IncidentState, finding: Finding) -> None:
        finding = sanitized(finding, self._secrets)
        if dedup.is_new(finding, self.marks):
            state.log(EventType.JOINED, self._now, finding.at(self._now).summary)
        self._count(state, finding)
        if finding.notify_now or finding.weight >= state.incident.finding.weight:
            self._lead(state, finding)

    def _count(self, state: IncidentState, finding: Finding) -> None:
        incident, is_new = state.incident, dedup.is_new(finding, self.marks)
        dues = [due for due in (incident.first_due, incident.last_due, finding.due) if due]
        state.change(
            count=incident.count + is_new, first_due=min(dues, default=None), last_due=max(dues, default=None)
        )
        state.bad_at = max(state.bad_at, finding.since)
        state.covers = max(filter(None, (state.covers, finding.covers)), default=None)
        if state.historic and not self._is_old(finding):
            state.historic = False
            state.revision += 1
        if is_new and finding.is_deadline and state.notified:
            on_call.lapse(state, "another deadline was missed", self._now)
            state.page += 1
            state.revision += 1
        elif dedup.must_be_sent(finding, self.marks):
            state.revision += 1

    def _refresh(self, state: IncidentState, finding: Finding) -> None:
        """The same run or condition, as it stands now. Most calls find that nothing has changed."""
        before = state.incident.finding
        merged = _keeping_what_was_added(finding, before)
        if merged != before:
            if state.covers == before.covers:
                state.covers = finding.covers
            self._lead(state, sanitized(merged, self._secrets))
        if finding.dedup_key is None:
            return
        if finding.notify_now:  # the gate's verdict on a run is not ended by that same run
            state.bad_at = max(state.bad_at, finding.since)
        if dedup.must_be_sent(finding, self.marks) or dedup.is_sequel(finding, self.marks):
            summary = state.incident.at(self._now).summary
            if finding.notify_now or summary != before.at(self._now).summary:
                self._update(state, summary)

    def _lead(self, state: IncidentState, finding: Finding) -> None:
        """Makes the finding the one that describes the incident."""
        had_risks = _puts_at_risk(state.incident.finding)
        state.change(finding=finding)
        if state.notified and not had_risks and _puts_at_risk(finding):
            self._update(state, finding.at(self._now).summary)
        if finding.severity.rank > state.incident.severity.rank:
            state.change(severity=finding.severity, snoozed_until=None)
            state.log(EventType.UPDATED, self._now, f"It is now {finding.severity}.")
            on_call.lapse(state, f"the incident is now {finding.severity}", self._now)

    def _update(self, state: IncidentState, text: str) -> None:
        state.revision += 1
        state.log(EventType.UPDATED, self._now, text)

    def _end(self, state: IncidentState, ending: str, actor: str = SYSTEM, *, at_once: bool = False) -> None:
        names = f"{state.incident.dag_id} {state.incident.run_id}"
        ending = redact(ending, [secret for secret in self._secrets if secret not in names])
        state.change(ended_at=self._now, ending=ending)
        state.log(EventType.ENDED, self._now, ending, actor)
        if at_once:
            state.hold = timedelta(0)


def _reopens_within(finding: Finding) -> timedelta:
    return REOPEN_BY_A_RUN_WITHIN if finding.dedup_key and finding.kind is not Kind.LATE else REOPEN_WITHIN


def _puts_at_risk(finding: Finding) -> bool:
    return bool(finding.impact and finding.impact.risks)


def _keeping_what_was_added(finding: Finding, before: Finding) -> Finding:
    """A detector does not repeat what the diagnosis and the gate have added."""
    same_run = finding.run_id == before.run_id
    links = {link.label: link for link in (*(before.links if same_run else ()), *finding.links)}
    # A failure that is stored only as text has its error in that text, and its log is not read again.
    keeps_text = (
        same_run
        and before.kind is Kind.FAILED
        and isinstance(before.detail, Text)
        and not isinstance(finding.detail, Text)
        and finding.diagnosis is None
        and finding.severity is before.severity
    )
    return replace(
        finding,
        detail=before.detail if keeps_text else finding.detail,
        diagnosis=finding.diagnosis or (before.diagnosis if same_run else None),
        gate=finding.gate or before.gate,
        links=tuple(links.values()),
        notify_now=finding.notify_now or before.notify_now,
        sequel=finding.sequel or before.sequel,
    )


def _recovers(recovery: Recovery, state: IncidentState) -> bool:
    incident = state.incident
    return (
        incident.kind in recovery.kinds
        and recovery.subject in (None, incident.finding.subject)
        and recovery.run_id in (None, incident.run_id)
        and recovery.dedup_key in (None, incident.finding.dedup_key)
        and recovery.covers >= (state.covers or recovery.covers)
        # A run that was thought late may turn out to have ended in time.
        and (incident.kind is Kind.LATE or recovery.at > state.bad_at)
    )
