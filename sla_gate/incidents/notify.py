"""Which messages are due: the difference between how an incident stands and what each channel last got."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sla_gate.humanize import format_duration, join_names
from sla_gate.incidents import on_call
from sla_gate.incidents.routing import Router
from sla_gate.model import Event, Notice, Severity
from sla_gate.model.incident_event import EventType
from sla_gate.model.incident_state import IncidentState, Notified

MOST_EFFECTS = 5  # that a message names

Addressed = tuple[str, Notice]  # a channel, and what it is to get


@dataclass(frozen=True)
class Notifications:
    """The messages about one incident. Each method notes in the state what it has given out."""

    state: IncidentState
    router: Router
    cause: IncidentState | None = None
    effects: Sequence[IncidentState] = ()  # the open ones
    first_poll: bool = False

    def due(self) -> list[Addressed]:
        state = self.state
        if not state.is_open:
            return self.ending()
        if state.incident.inhibited:
            state.due_at = None
            return []
        self._lapse_after_a_day()
        if state.incident.finding.is_deadline and not state.notified and self.router.is_agreed_pause(state):
            state.excused = state.incident.count  # not sent when the silence ends; the next miss is
        notices = [] if self.router.is_muted(state) else list(self._news())
        if not self.router.is_silenced(state):
            notices += self._blocked()
        state.due_at = self._next_due()
        return notices

    def acknowledgement(self) -> list[Addressed]:
        channels = self.router.settings.channels
        return [
            self._queued(name, self._notice(Event.ACKNOWLEDGED))
            for name, last in self.state.notified.items()
            if name in channels and channels[name].takes_acknowledgements and not last.blocked
        ]

    def ending(self) -> list[Addressed]:
        """A channel that has the incident open gets its end, whatever is silenced: a pager would go on."""
        state, incident, now = self.state, self.state.incident, self.router.now
        state.due_at = None
        if state.notified:
            event, names = Event.ENDED, list(state.notified)
        elif incident.count == state.reported or incident.inhibited or self.router.is_muted(state):
            state.reported = incident.count
            return []
        else:
            event, names = Event.PASSED, self.router.channels(state)
        due_at = (incident.ended_at or now) + state.hold
        if event is Event.PASSED and state.reported_at:
            due_at = min(due_at, state.reported_at + self.router.rule(state).remind_every)
        if due_at > now:
            state.due_at = due_at
            return []
        notices = [self._queued(name, self._notice(event, name)) for name in names]
        state.notified, state.reported, state.reported_at = {}, incident.count, now
        return notices

    def _lapse_after_a_day(self) -> None:
        state, now = self.state, self.router.now
        acknowledged_at = state.incident.acknowledged_at
        if acknowledged_at and now >= acknowledged_at + on_call.ACKNOWLEDGEMENT_LASTS:
            on_call.lapse(state, "a day has passed", now)
            state.page += self._is_urgent

    @property
    def _is_urgent(self) -> bool:
        """A critical that nobody has taken."""
        incident = self.state.incident
        return incident.severity is Severity.CRITICAL and not (
            incident.acknowledged_by or self.state.historic
        )

    def _news(self) -> Iterator[Addressed]:
        escalated_to, unanswered_for = self._escalate()
        for name in self._channels():
            event = self._event_for(name)
            if name in escalated_to:
                notice = self._notice(event or Event.REMINDER, name)
                yield self._sent(name, replace(notice, unanswered_for=unanswered_for))
            elif event:
                yield self._sent(name, self._notice(event, name))

    def _escalate(self) -> tuple[set[str], timedelta | None]:
        """Takes the steps that are due. Gives their channels, and how long nobody has answered."""
        state, now = self.state, self.router.now
        if not self._is_urgent:
            return set(), None
        state.unanswered_since = since = state.unanswered_since or now
        steps = [s for s in self.router.rule(state).escalate[state.escalations :] if since + s.after <= now]
        for step in steps:
            text = f"No acknowledgement within {format_duration(step.after)}, so {join_names(step.notify)}"
            state.log(EventType.ESCALATED, now, f"{text} must be notified.")
        state.escalations += len(steps)
        return {name for step in steps for name in step.notify}, steps[-1].after if steps else None

    def _channels(self) -> list[str]:
        """An outage has no one owner, so it also goes wherever its effects would have gone."""
        inherited = self._downstream() if self.state.incident.dag_id is None else ()
        return list(dict.fromkeys([*self.router.channels(self.state), *inherited]))

    def _downstream(self) -> dict[str, list[IncidentState]]:
        """The channels that got no message about an effect, because it was inhibited."""
        by_channel: dict[str, list[IncidentState]] = {}
        for effect in self.effects:
            if effect.incident.inhibited and not self.router.is_muted(effect):
                names = self.router.channels(effect)
                if self.state.incident.dag_id:  # only the owner of the cause is paged, if that can be helped
                    names = self.router.taking(Severity.WARNING, names) or names
                for name in names:
                    by_channel.setdefault(name, []).append(effect)
        return by_channel

    def _event_for(self, name: str) -> Event | None:
        state, incident = self.state, self.state.incident
        last = state.notified.get(name)
        if last is None or last.blocked:
            if incident.acknowledged_by and name not in self.router.taking(Severity.WARNING, [name]):
                return None  # somebody is on it, so nobody else is woken
            return Event.REOPENED if state.reported_at else Event.OPENED
        if last.severity.rank < incident.severity.rank:
            return Event.ESCALATED
        if last.revision < state.revision:
            return Event.UPDATED
        remind_at = self._remind_at(last)
        if last.page < state.page or (remind_at and remind_at <= self.router.now):
            return Event.REMINDER
        return None

    def _remind_at(self, last: Notified) -> datetime | None:
        incident = self.state.incident
        if self._is_urgent or (incident.count > last.count and not incident.acknowledged_by):
            return last.at + self.router.rule(self.state).remind_every
        return None

    def _blocked(self) -> Iterator[Addressed]:
        if not (self.effects and self.state.incident.dag_id):
            return
        own = self.router.channels(self.state)
        for name, effects in self._downstream().items():
            theirs = [effect for effect in effects if effect.incident.dag_id != self.state.incident.dag_id]
            if theirs and name not in own and name not in self.state.notified:
                notice = replace(self, effects=theirs)._notice(Event.OPENED, name)
                yield self._sent(name, replace(notice, blocked=True, mention=None, allow_rerun=False))

    def _next_due(self) -> datetime | None:
        state, incident, now = self.state, self.state.incident, self.router.now
        if self.router.is_silenced(state):  # a silence may be lifted at any moment
            return min(state.due_at or now, now)
        if incident.is_snoozed(now):
            return incident.snoozed_until
        moments = [
            self._remind_at(state.notified[name]) for name in self._channels() if name in state.notified
        ]
        if incident.acknowledged_at:
            moments.append(incident.acknowledged_at + on_call.ACKNOWLEDGEMENT_LASTS)
        elif since := state.unanswered_since:
            moments += [since + step.after for step in self.router.rule(state).escalate[state.escalations :]]
        return min(filter(None, moments), default=None)

    def _notice(self, event: Event, channel: str | None = None) -> Notice:
        state, settings, now = self.state, self.router.settings, self.router.now
        rule, last = self.router.rule(state), state.notified.get(channel or "")
        counted = last.count if last else state.reported if channel else state.incident.count
        only_news = event is Event.UPDATED and last is not None and last.page == state.page
        # The DAG's own warnings that people have had already are no news.
        effects = _worst_first(
            one
            for one in self.effects
            if one.incident.inhibited or one.incident.dag_id != state.incident.dag_id
        )
        return Notice(
            event,
            state.incident.at(now),
            settings.airflow.label,
            str(rule.zone),
            new_count=state.incident.count - counted,
            first_poll=self.first_poll and event is Event.OPENED,
            page=state.page,
            mention=rule.mention if self._is_urgent and state.is_open and not only_news else None,
            allow_rerun=rule.allow_rerun,
            url=settings.board_url and f"{settings.board_url}/incidents/{state.id}",
            owners=state.dag.owners if state.dag else (),
            cause=self.cause.incident.at(now) if self.cause else None,
            effects=tuple(effect.incident.at(now) for effect in effects[:MOST_EFFECTS]),
            effect_count=len(effects),
        )

    def _sent(self, name: str, notice: Notice) -> Addressed:
        state, incident = self.state, self.state.incident
        last = Notified(
            self.router.now, incident.severity, incident.count, state.revision, state.page, notice.blocked
        )
        state.notified = {**state.notified, name: last}
        return self._queued(name, notice)

    def _queued(self, name: str, notice: Notice) -> Addressed:
        self.state.log(
            EventType.NOTIFIED, self.router.now, f"Queued for {name}: {notice.label}.", channel=name
        )
        return name, notice


def _worst_first(effects: Iterable[IncidentState]) -> list[IncidentState]:
    return sorted(
        effects,
        key=lambda one: (-one.incident.severity.rank, one.incident.opened_at, one.incident.dag_id or ""),
    )
