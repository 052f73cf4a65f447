"""Changes incidents in the store. An incident, its events and its messages are written together."""

from collections.abc import Callable, Collection, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sla_gate.clock import Clock
from sla_gate.config import Settings
from sla_gate.detect.evaluation import Evaluation
from sla_gate.errors import UsageError
from sla_gate.humanize import join_names, plural
from sla_gate.incidents import on_call
from sla_gate.incidents.findings import new_failures
from sla_gate.incidents.notify import Addressed, Notifications
from sla_gate.incidents.on_call import Reply
from sla_gate.incidents.routing import Router
from sla_gate.incidents.seen_before import with_earlier_failures
from sla_gate.incidents.shared import SharedNotifications, members_by_error, sum_up
from sla_gate.incidents.tracker import IncidentTracker
from sla_gate.model import Finding, Incident, Key, Kind
from sla_gate.model.failure import Diagnosis
from sla_gate.model.incident import SYSTEM, EventType, IncidentEvent, IncidentState
from sla_gate.redaction import redact, shorten
from sla_gate.store import Transaction, incident_events, incidents, outbox, silences
from sla_gate.store.problems import StoredProblems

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

    def new_failures(self, tx: Transaction, evaluations: Sequence[Evaluation]) -> list[Finding]:
        return new_failures(StoredProblems(tx), evaluations)

    def record(
        self, tx: Transaction, evaluations: Sequence[Evaluation], now: datetime, *, first_poll: bool = False
    ) -> None:
        """Also queues the messages that time has made due. It writes nothing if nothing has changed."""
        stored, tracker = self._track(tx, now, first_poll=first_poll)
        at_hand = {key for state in stored for key, one in state.problems.items() if one.finding.diagnosis}
        began = _beginnings(stored)
        for evaluation in evaluations:
            evaluation.findings = [
                one if one.problem_key in at_hand else with_earlier_failures(tx, one, began)
                for one in evaluation.findings
            ]
            tracker.enter(evaluation)
        if tracker.states:
            self._save(tx, stored, tracker.states, tracker.notify(silences.active(tx, self.clock())))

    def attach_diagnoses(
        self, tx: Transaction, diagnosed: Iterable[tuple[Finding, Diagnosis]], now: datetime
    ) -> None:
        """A diagnosis that comes after the alert is sent as one update."""
        stored, tracker = self._track(tx, now)
        began = _beginnings(stored)
        for finding, diagnosis in diagnosed:
            whole = with_earlier_failures(tx, replace(finding, diagnosis=diagnosis), began)
            tracker.attach_diagnosis(whole, diagnosis)
        self._save(tx, stored, tracker.states, tracker.notify(silences.active(tx, self.clock())))

    def get(self, tx: Transaction, incident_id: str) -> Incident:
        return find(tx, incident_id).incident.at(self.clock())

    def covered_by(
        self, tx: Transaction, state: IncidentState, channel: str | None = None
    ) -> list[IncidentState]:
        """What an action on the incident acts on: itself, or a shared error's members, or one channel's."""
        if not _is_open_shared_error(state):
            return [state]
        return list(self._shared(tx, state).members_of(channel))

    def acknowledge(
        self, tx: Transaction, incident_id: str, actor: str, channel: str | None = None, *, take: bool = False
    ) -> Reply:
        actor, now = shorten(actor, _LONGEST_NAME), self.clock()
        return self._act(
            tx, incident_id, channel, lambda one: on_call.acknowledge(one, actor, now, take=take)
        )

    def withdraw(self, tx: Transaction, incident_id: str, actor: str) -> Reply:
        actor, now = shorten(actor, _LONGEST_NAME), self.clock()
        return self._act(tx, incident_id, None, lambda state: on_call.withdraw(state, actor, now))

    def lift_snooze(self, tx: Transaction, incident_id: str, actor: str) -> Reply:
        actor, now = shorten(actor, _LONGEST_NAME), self.clock()
        return self._act(tx, incident_id, None, lambda state: on_call.lift_snooze(state, actor, now))

    def note(self, tx: Transaction, incident_id: str, text: str, actor: str) -> Reply:
        """Adds a note to the timeline, and sends it while the incident is open."""
        state, actor, now = find(tx, incident_id), shorten(actor, _LONGEST_NAME), self.clock()
        text = on_call.as_note(text, self.settings.secrets())
        last = incident_events.latest_note(tx, [state.id])
        if last and (last.actor, last.text) == (actor, text) and now - last.at < on_call.DOUBLE_PRESS:
            return Reply(state.incident, False, f"Incident {state.id} already has that note.")
        state.log(EventType.NOTE, now, text, actor)
        router, notices = Router(self.settings, now, silences.active(tx, now)), []
        if state.is_open:
            messages = (
                self._shared(tx, state) if _is_open_shared_error(state) else Notifications(state, router)
            )
            # An effect has not been sent, but its own team is whom the note is for.
            is_effect = state.incident.inhibited and not router.is_silenced(state)
            names = messages.open_in or (router.channels(state) if is_effect else [])
            notices = messages.note(f"Note from {actor}: {text}", names)
        self._save(tx, (), [state], notices)
        sent_to = join_names([name for name, _ in notices])
        where = f"It goes to {sent_to}." if sent_to else "It is in the timeline, and goes to no channel."
        return Reply(state.incident, True, f"Left a note on {state.id}. {where}")

    def resolve_one(self, tx: Transaction, incident_id: str, reason: str | None, actor: str) -> Reply:
        """Resolves an incident. If it has ended already, the reason is kept as a note."""
        state, ending = find(tx, incident_id), on_call.resolved_by(shorten(actor, _LONGEST_NAME), reason)
        incident = state.incident.at(self.clock())
        is_failed = incident.kind is Kind.FAILED
        still_failed = StoredProblems(tx).superseded_runs(state.id) if is_failed else []
        if state.is_open or still_failed:
            self.resolve(tx, [incident], ending, actor)
        if state.is_open or (incident.ending or "").endswith(ending):
            return Reply(incident, state.is_open, f"Resolved {state.id}: {incident.summary}")
        if still_failed:
            runs = plural(len(set(still_failed)), "failed run")
            self.add_event(tx, state.id, EventType.NOTE, actor, f"Its {runs}: {ending}")
            return Reply(incident, True, f"Resolved the {runs} of {state.id}, which had ended.")
        text = f"Incident {state.id} had already ended: {incident.ending}"
        if reason := shorten(reason or "", on_call.LONGEST_NOTE):
            self.note(tx, state.id, reason, actor)
            text += " Your reason is kept as a note."
        return Reply(incident, False, text)

    def snooze(
        self, tx: Transaction, incident_id: str, length: timedelta, actor: str, channel: str | None = None
    ) -> Reply:
        actor, now = shorten(actor, _LONGEST_NAME), self.clock()
        return self._act(tx, incident_id, channel, lambda state: on_call.snooze(state, length, actor, now))

    def resolve(
        self,
        tx: Transaction,
        chosen: Collection[Incident],
        ending: str,
        actor: str = SYSTEM,
        channel: str | None = None,
    ) -> None:
        """Ends incidents by hand. A condition that still holds alerts again only if it clears and returns.

        Of an incident that has ended, it drops the failed runs that were only superseded.
        """
        stored, tracker = self._track(tx, self.clock())
        states = {state.id: state for one in chosen for state in incidents.starting_with(tx, one.id)}
        states |= {one.id: one for state in states.values() for one in self.covered_by(tx, state, channel)}
        self._save(
            tx,
            stored,
            tracker.states,
            tracker.resolve(states.values(), ending, shorten(actor, _LONGEST_NAME)),
        )

    def add_event(self, tx: Transaction, incident_id: str, type: EventType, actor: str, text: str) -> None:
        event = IncidentEvent(incident_id, type, self.clock(), redact(text), shorten(actor, _LONGEST_NAME))
        incident_events.add(tx, [event])

    def _track(
        self, tx: Transaction, now: datetime, *, first_poll: bool = False
    ) -> tuple[list[IncidentState], IncidentTracker]:
        stored = incidents.tracked(tx)
        return stored, IncidentTracker(
            map(copy, stored), StoredProblems(tx), self.settings, now, first_poll=first_poll
        )

    def _shared(self, tx: Transaction, state: IncidentState) -> SharedNotifications:
        members = members_by_error(map(copy, incidents.tracked(tx))).get(state.id, ())
        return SharedNotifications(state, Router(self.settings, self.clock()), members=members)

    def _act(
        self, tx: Transaction, incident_id: str, channel: str | None, act: Callable[[IncidentState], Reply]
    ) -> Reply:
        """Does what a person asks to the incident, or to the members that it covers."""
        state, now = find(tx, incident_id), self.clock()
        error = self._shared(tx, state) if _is_open_shared_error(state) else None
        members = error.members_of(channel) if error else [state]
        if not members:
            return Reply(
                state.incident, False, f"No DAG of incident {state.id} is sent to {channel} any more."
            )
        replies = [(member, act(member)) for member in members]
        changed = [member for member, reply in replies if reply.changed]
        router, notices = Router(self.settings, now), []
        for one in changed:
            messages = Notifications(one, router)
            notices += _announce(one.new_events[0], messages, messages.open_in)
            if one.new_events[0].type is EventType.LAPSED:
                (error or messages).page_again(one)
        member, reply = max(replies, key=lambda pair: pair[1].changed)
        if error:
            if changed:
                event = member.new_events[0]
                state.log(
                    event.type, now, f"{event.text} It covers {plural(len(changed), 'DAG')}.", event.actor
                )
                sum_up(state, error.members)
                notices += _announce(event, error, error.channels_of({one.id for one in changed}))
                changed.append(state)
            reply = Reply(state.incident, reply.changed, reply.text.replace(member.id, state.id))
        for one in changed:
            one.due_at = now  # so that the watch works out what is due next
        self._save(tx, (), changed, notices)
        return reply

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


def _beginnings(states: Iterable[IncidentState]) -> dict[Key, datetime]:
    return {state.key: state.incident.since for state in states if state.is_open}


def _is_open_shared_error(state: IncidentState) -> bool:
    return state.incident.kind is Kind.SHARED_ERROR and state.is_open


def _announce(event: IncidentEvent, messages: Notifications, names: Sequence[str]) -> list[Addressed]:
    """Channels are told when someone takes an incident, or gives it up. A snooze is not sent."""
    if event.type is EventType.ACKNOWLEDGED:
        return messages.acknowledgement(names)
    return messages.note(event.text, names) if event.type is EventType.LAPSED else []
