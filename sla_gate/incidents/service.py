"""Changes incidents in the store. An incident, its events and its messages are written together."""

from collections.abc import Collection, Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from datetime import datetime, timedelta

from sla_gate.clock import Clock
from sla_gate.config import Settings
from sla_gate.detect.evaluation import Evaluation
from sla_gate.errors import UsageError
from sla_gate.incidents import dedup, on_call
from sla_gate.incidents.notify import Addressed, Notifications
from sla_gate.incidents.on_call import Reply
from sla_gate.incidents.routing import Router
from sla_gate.incidents.tracker import IncidentTracker
from sla_gate.model import Finding, Incident, Key
from sla_gate.model.failure import Diagnosis
from sla_gate.model.incident_event import SYSTEM, EventType, IncidentEvent
from sla_gate.model.incident_state import IncidentState
from sla_gate.redaction import redact, shorten
from sla_gate.store import Transaction, incident_events, incidents, outbox, silences

SHORTEST_ID = 4
_LONGEST_NAME = 100


class UnknownIncidentError(UsageError):
    """No incident has that id."""


def find(tx: Transaction, incident_id: str) -> IncidentState:
    """By its id, or the start of it, as a person would paste it."""
    wanted = shorten(incident_id, _LONGEST_NAME).strip("`#.,").lower()
    found = incidents.starting_with(tx, wanted) if len(wanted) >= SHORTEST_ID else []
    if len(found) > 1:
        raise UnknownIncidentError(f"Several incidents have an id that starts with {wanted}. Give all of it.")
    if not found:
        raise UnknownIncidentError(f"No incident has the id {wanted!r}. `sla-gate incidents` lists the ids.")
    return found[0]


@dataclass(frozen=True)
class Incidents:
    """`now` is Airflow's time wherever it is passed. `clock` is ours, and times what people do."""

    settings: Settings
    clock: Clock

    def unseen(self, tx: Transaction, evaluations: Sequence[Evaluation]) -> list[Finding]:
        """For each incident, the newest bad run that is news. Worst first, then newest first."""
        found = [finding for one in evaluations for finding in one.findings if finding.dedup_key]
        seen = incidents.known_marks(tx, (mark for finding in found for mark in dedup.marks(finding)))
        found.sort(key=lambda one: one.weight)
        newest = {finding.key: finding for finding in found if dedup.is_news(finding, seen)}
        return sorted(newest.values(), key=lambda one: (-one.severity.rank, -one.since.timestamp()))

    def record(
        self, tx: Transaction, evaluations: Sequence[Evaluation], now: datetime, *, first_poll: bool = False
    ) -> None:
        """Also queues the messages that time has made due. It writes nothing if nothing has changed."""
        stored = incidents.tracked(tx)
        marks = (mark for one in evaluations for finding in one.findings for mark in dedup.marks(finding))
        seen = incidents.known_marks(tx, marks)
        tracker = IncidentTracker(map(copy, stored), set(seen), self.settings, now, first_poll=first_poll)
        for evaluation in evaluations:
            tracker.enter(evaluation)
        if tracker.states:
            self._save(tx, stored, tracker.states, tracker.notify(silences.active(tx, self.clock())))
        incidents.add_marks(tx, tracker.marks - seen, now)

    def attach_diagnosis(
        self, tx: Transaction, key: Key, dedup_key: str, diagnosis: Diagnosis, now: datetime
    ) -> bool:
        """A diagnosis that comes after the alert is sent as one update. False if it is no longer needed."""
        stored = incidents.tracked(tx)
        findings = [state.incident.finding for state in stored if state.key == key]
        marks = (dedup.mark(one, about) for one in findings for about in (dedup.ANNOUNCED, dedup.DIAGNOSED))
        seen = incidents.known_marks(tx, marks)
        tracker = IncidentTracker(map(copy, stored), set(seen), self.settings, now)
        attached = tracker.attach_diagnosis(key, dedup_key, diagnosis)
        self._save(tx, stored, tracker.states, tracker.notify(silences.active(tx, self.clock())))
        incidents.add_marks(tx, tracker.marks - seen, now)
        return attached

    def get(self, tx: Transaction, incident_id: str) -> Incident:
        return find(tx, incident_id).incident.at(self.clock())

    def acknowledge(self, tx: Transaction, incident_id: str, actor: str) -> Reply:
        state, now = find(tx, incident_id), self.clock()
        reply = on_call.acknowledge(state, shorten(actor, _LONGEST_NAME), now)
        if reply.changed:
            state.due_at = now  # so that the watch works out what is due next
            self._save(tx, (), [state], Notifications(state, Router(self.settings, now)).acknowledgement())
        return reply

    def snooze(self, tx: Transaction, incident_id: str, length: timedelta, actor: str) -> Reply:
        state, now = find(tx, incident_id), self.clock()
        reply = on_call.snooze(state, length, shorten(actor, _LONGEST_NAME), now)
        if reply.changed:
            state.due_at = now
            self._save(tx, (), [state], ())
        return reply

    def resolve(
        self, tx: Transaction, chosen: Collection[Incident], ending: str, actor: str = SYSTEM
    ) -> None:
        """Ends incidents by hand. A condition that still holds alerts again only if it clears and returns."""
        stored = incidents.tracked(tx)
        tracker = IncidentTracker(map(copy, stored), set(), self.settings, self.clock())
        notices = tracker.resolve({incident.id for incident in chosen}, ending, shorten(actor, _LONGEST_NAME))
        self._save(tx, stored, tracker.states, notices)

    def add_event(self, tx: Transaction, incident_id: str, type: EventType, actor: str, text: str) -> None:
        event = IncidentEvent(incident_id, type, self.clock(), redact(text), shorten(actor, _LONGEST_NAME))
        incident_events.add(tx, [event])

    def _save(
        self,
        tx: Transaction,
        stored: Iterable[IncidentState],
        states: Iterable[IncidentState],
        notices: Iterable[Addressed],
    ) -> None:
        before = {state.id: state for state in stored}
        incidents.save(tx, [state for state in states if state != before.get(state.id)])
        for channel, notice in notices:
            outbox.enqueue(tx, notice, channel, self.clock())
