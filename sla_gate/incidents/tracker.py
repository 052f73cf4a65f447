"""Stores findings as problems, and groups those into incidents: it opens, joins, reopens and ends them."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache, cached_property
from hashlib import sha256

from sla_gate.config import DagRule, Settings
from sla_gate.detect.evaluation import Evaluation
from sla_gate.humanize import join_names
from sla_gate.incidents import news, on_call, shared
from sla_gate.incidents.findings import (
    KnownProblems,
    Problems,
    keeping_what_was_added,
    must_be_sent,
    sanitized,
    secrets_to_mask,
)
from sla_gate.incidents.inhibit import inhibit
from sla_gate.incidents.notify import Addressed, Notifications
from sla_gate.incidents.routing import Router
from sla_gate.model import Dag, Finding, Incident, Key, Kind
from sla_gate.model.failure import Diagnosis
from sla_gate.model.finding import TEARDOWN
from sla_gate.model.incident import SYSTEM, EventType, IncidentState, Silence
from sla_gate.model.problem import NEWEST_PROBLEMS, Ending, Problem, ProblemState
from sla_gate.redaction import redact

REOPEN_WITHIN = timedelta(minutes=30)
REOPEN_BY_A_RUN_WITHIN = timedelta(hours=2)  # so that a DAG which fails once an hour is one incident
HOLD_MARGIN = timedelta(minutes=15)
HISTORIC_AFTER = timedelta(days=1)


class IncidentTracker:
    """The tracked incidents at one moment. It changes the states that it is given."""

    def __init__(
        self,
        states: Iterable[IncidentState],
        problems: Problems,
        settings: Settings,
        now: datetime,
        *,
        first_poll: bool = False,
    ) -> None:
        self.states = sorted(states, key=lambda state: (state.incident.opened_at, state.is_open))
        self._problems = problems
        self._settings = settings
        self._now = now
        self._first_poll = first_poll
        self._rules: dict[str, DagRule] = {}
        self._evaluated: set[str | None] = set()
        self._by_id = {state.id: state for state in self.states}
        self._stored = {state.id: state.problems for state in self.states}
        self._latest: dict[str | None, dict[Key, IncidentState]] = {}
        for state in self.states:
            self._latest.setdefault(state.incident.dag_id, {})[state.key] = state

    def enter(self, evaluation: Evaluation) -> None:
        dag_id, endings = evaluation.dag_id, evaluation.endings
        self._evaluated.add(dag_id)
        if dag_id:
            self._rules[dag_id] = evaluation.rule
        own = self._latest.setdefault(dag_id, {})
        known = KnownProblems(self._problems, own.values(), evaluation)
        for finding in evaluation.findings:
            known.add(self._enter_finding(finding, known, is_over=finding.problem_key in endings))
        ended = [(problem, ending) for key, ending in endings.items() if (problem := known.by_key.get(key))]
        self._end_problems(ended)
        if dag := evaluation.dag:
            for state in own.values():
                state.dag = Dag(
                    dag.dag_id, dag.paused, tags=dag.tags, owners=dag.owners, asset_uri=dag.asset_uri
                )

    def attach_diagnosis(self, finding: Finding, diagnosis: Diagnosis) -> None:
        """For one that was read after the problem was stored."""
        for problem in self._problems.find(finding.dag_id, [finding.problem_key], ())[-1:]:
            diagnosed = replace(problem.finding, diagnosis=diagnosis).with_background(*finding.background)
            diagnosed = sanitized(diagnosed, self._secrets)
            if (state := self._by_id.get(problem.incident_id)) and problem.ending is None:
                self._change(state, problem, diagnosed)
                self._store(state)
                state.due_at = self._now
            else:
                self._problems.put([replace(problem, finding=diagnosed)])

    def resolve(self, states: Collection[IncidentState], ending: str, actor: str) -> list[Addressed]:
        """Drops the problems of incidents, and those that they inhibit about the same run.

        Of a member of a shared error that is among them, only the problems with that error are dropped.
        """
        ids = {state.id for state in states}
        runs = {(state.id, state.incident.dag_id, state.incident.run_id) for state in states}
        effects = (
            state
            for state in self.states
            if state.is_open and state.id not in ids and state.incident.inhibited and state.incident.run_id
            if (state.incident.caused_by, state.incident.dag_id, state.incident.run_id) in runs
        )
        was_open = [state for state in self.states if state.is_open]
        for state in (*states, *effects):
            problems = [
                *self._problems.of(state.id, ProblemState.OPEN),
                *self._problems.of(state.id, ProblemState.SUPERSEDED),
            ]
            problems = [one for one in problems if one.shared_id in ids] or problems
            summary = f"{state.incident.dag_id or state.incident.kind}: {ending}"
            dropped = Ending(ProblemState.DROPPED, summary, notify_now=True)
            self._end_problems([(problem, dropped) for problem in problems], actor)
        members = shared.members_by_error(self.states)
        for state in was_open:
            if state.id in ids and state.incident.kind is Kind.SHARED_ERROR and state.id not in members:
                self._end(state, f"{Kind.SHARED_ERROR}: {ending}", actor, at_once=True)
        router, ended = Router(self._settings, self._now), [state for state in was_open if not state.is_open]
        for state in ended:
            state.resolved, state.reported = True, state.incident.count
            state.dismissed = any(one.finding.occurrence is None for one in state.problems.values())
        notices = [notice for state in ended for notice in Notifications(state, router).ending()]
        self._finish()
        return notices

    def notify(self, silences: Collection[Silence] = ()) -> list[Addressed]:
        """Call after the last `enter`. Gives each notice that is due, with its channel."""
        router = Router(self._settings, self._now, silences, self._rules)
        members = self._group_shared_errors(router)
        moved, unexplained = inhibit(self.states, router)
        # Only what this call concerns is routed: a gate in CI may have another rule file than the watch.
        concerned = [*moved, *filter(self._is_concerned, self.states)]
        ids = {id_ for state in concerned for id_ in (state.id, state.incident.caused_by)}
        ids |= {id_ for id_, states in members.items() if any(one.id in ids for one in states)}
        effects: dict[str, list[IncidentState]] = {}
        for state in self.states:
            if state.is_open and state.incident.caused_by:
                effects.setdefault(state.incident.caused_by, []).append(state)
        ids |= {effect.id for one in concerned if not one.is_open for effect in effects.get(one.id, ())}
        waits = shared.waits_for_logs(self.states, self._now)
        notices: list[Addressed] = []
        for state in self.states:
            if state.id in waits:
                state.due_at = waits[state.id]
                continue
            has_news = state.id in unexplained and news.note(state, unexplained[state.id], self._now)
            if has_news or state.id in ids:
                cause = self._by_id.get(state.incident.caused_by or "")
                about = state, router, cause, effects.get(state.id, ()), self._first_poll
                if state.id in members:
                    notices += shared.SharedNotifications(*about, members[state.id]).due()
                else:
                    notices += Notifications(*about).due()
        self._finish()
        return notices

    @cached_property
    def _secrets(self) -> tuple[str, ...]:
        return self._settings.secrets()

    def _is_concerned(self, state: IncidentState) -> bool:
        return state.incident.dag_id in self._evaluated or bool(state.due_at and state.due_at <= self._now)

    def _finish(self) -> None:
        """Stores the problems, and leaves each state as it would be read again."""
        causes = {state.incident.finding.caused_by for state in self.states if state.is_open}
        for state in self.states:
            self._store(state)
            _keep_few_problems(state)
            self._stored[state.id] = state.problems
            ended_at = state.incident.ended_at
            state.tracked = bool(
                ended_at is None
                or state.due_at
                or state.dismissed
                or state.key in causes
                or self._now < ended_at + REOPEN_BY_A_RUN_WITHIN
            )

    def _store(self, state: IncidentState) -> None:
        if state.problems is not (stored := self._stored.get(state.id, {})):
            self._problems.put(one for key, one in state.problems.items() if one is not stored.get(key))
            self._stored[state.id] = state.problems

    def _enter_finding(self, finding: Finding, known: KnownProblems, *, is_over: bool) -> Problem:
        problem = known.same_as(finding)
        if problem is None:
            return self._add(finding, known)
        if problem.ending is None and (state := self._by_id.get(problem.incident_id)):
            merged = keeping_what_was_added(finding, problem.finding)
            if merged == problem.finding:  # as on most calls
                return problem
            return self._change(state, problem, sanitized(merged, self._secrets))
        is_back = not (is_over or (problem.ending and problem.ending.is_final))
        is_worse = finding.severity.rank > problem.finding.severity.rank
        return self._add(finding, known) if is_back or is_worse or must_be_sent(finding, problem) else problem

    def _add(self, finding: Finding, known: KnownProblems) -> Problem:
        finding, is_relapse = sanitized(finding, self._secrets), False
        state = earlier = self._latest[finding.dag_id].get(finding.key)
        if state and state.is_open:
            if finding.occurrence != state.incident.finding.occurrence:
                state.log(EventType.JOINED, self._now, finding.at(self._now).summary)
            is_relapse = (finding.last_good_run or state.bad_at) > state.bad_at and not state.hold
        else:
            state = self._open(finding, earlier)
        if state is earlier:
            self._join(state, finding, is_new=not known.counts(state, finding))
        problem_id = sha256(f"{state.id} {finding.problem_key}".encode()).hexdigest()[:24]
        state.put(problem := Problem(finding, problem_id, state.id, self._now, is_relapse=is_relapse))
        return problem

    def _open(self, finding: Finding, earlier: IncidentState | None) -> IncidentState:
        if earlier and not earlier.is_open and self._reopen(earlier, finding):
            return earlier
        identity = (self._settings.airflow.url, *finding.key, self._now, earlier and earlier.id)
        incident = Incident(
            sha256(repr(identity).encode()).hexdigest()[:12],
            finding,
            finding.severity,
            self._now,
            began_at=min(finding.since, self._now),
            first_due=finding.due,
            last_due=finding.due,
        )
        state = IncidentState(incident, finding.since, historic=self._first_poll and self._is_old(finding))
        state.log(EventType.OPENED, self._now, finding.at(self._now).summary)
        if earlier:
            earlier.dismissed = False
        self.states.append(state)
        self._by_id[state.id] = self._latest.setdefault(finding.dag_id, {})[finding.key] = state
        return state

    def _is_old(self, finding: Finding) -> bool:
        return finding.kind is Kind.FAILED and self._now - finding.since > HISTORIC_AFTER

    def _reopen(self, state: IncidentState, finding: Finding) -> bool:
        ended_at = state.incident.ended_at or self._now
        by_a_run = finding.occurrence and finding.kind is not Kind.LATE
        if state.resolved or self._now - ended_at >= (REOPEN_BY_A_RUN_WITHIN if by_a_run else REOPEN_WITHIN):
            # A new incident takes its place, so an end that was held back must go first.
            state.hold = timedelta(0)
            return False
        state.log(EventType.REOPENED, self._now, finding.at(self._now).summary)
        if state.notified or state.reported_at:
            hold = max(state.hold, REOPEN_WITHIN, self._now - ended_at + HOLD_MARGIN)
            state.hold = min(hold, REOPEN_BY_A_RUN_WITHIN)
        if not state.notified:  # people know that it ended, so for them it starts afresh
            began_at = min(max(finding.since, ended_at), self._now)
            state.change(severity=finding.severity, began_at=began_at, snoozed_until=None)
            state.change(acknowledged_by=None, acknowledged_at=None)
            state.unanswered_since = state.escalated_at = None
            state.page, state.errors, state.gists = 0, frozenset(), ()
        state.change(ended_at=None, ending=None)
        state.bad_at = finding.since
        self._describe(state, finding)
        return True

    def _join(self, state: IncidentState, finding: Finding, *, is_new: bool) -> None:
        """`is_new` says that its run or deadline has not been counted."""
        incident, lead = state.incident, state.incident.finding
        dues = [due for due in (incident.first_due, incident.last_due, finding.due) if due]
        state.change(
            count=incident.count + is_new, first_due=min(dues, default=None), last_due=max(dues, default=None)
        )
        state.bad_at = max(state.bad_at, finding.since)
        if state.historic and not self._is_old(finding):
            state.historic = False
            state.revision += 1
        if is_new and finding.is_deadline and state.notified:
            on_call.lapse(state, "another deadline was missed", self._now)
            state.page += 1
            state.revision += 1
        elif finding.notify_now:
            state.revision += 1
        # Of one attempt's failures, the first describes it.
        is_sibling = (
            finding.failure
            and finding.occurrence == lead.occurrence
            and lead.task_ids[:1] != finding.task_ids[:1]
        )
        if finding.severity.rank > lead.severity.rank or (
            not is_sibling and (finding.notify_now or finding.weight >= lead.weight)
        ):
            self._describe(state, finding)

    def _change(self, state: IncidentState, problem: Problem, finding: Finding) -> Problem:
        """The same problem, as it stands now."""
        before, lead = problem.finding, state.incident.finding
        state.put(changed := replace(problem, finding=finding), in_place_of=problem)
        if must_be_sent(finding, problem) or (finding.detail.confirmed and not before.detail.confirmed):
            text = finding.at(self._now).summary
        elif problem.sent and finding.diagnosis and news.completes(finding.diagnosis, before.diagnosis):
            text = "The diagnosis has arrived."
        else:
            text = None
        if text or lead.problem_key == problem.key or finding.severity.rank > lead.severity.rank:
            self._describe(state, finding)
        if text:
            state.update(text, self._now)
        return changed

    def _describe(self, state: IncidentState, finding: Finding) -> None:
        """Makes the finding the one that describes the incident."""
        had_risks = _puts_at_risk(state.incident.finding)
        state.change(finding=finding)
        if state.notified and not had_risks and _puts_at_risk(finding):
            state.update(finding.at(self._now).summary, self._now)
        if finding.severity.rank > state.incident.severity.rank:
            state.change(severity=finding.severity, snoozed_until=None)
            state.log(EventType.UPDATED, self._now, f"It is now {finding.severity}.")
            on_call.lapse(state, f"the incident is now {finding.severity}", self._now)

    def _end_problems(self, endings: Iterable[tuple[Problem, Ending]], actor: str = SYSTEM) -> None:
        """Ends the problems, and then each of their incidents that has no other open."""
        ended: dict[str, list[Problem]] = {}
        redacted = cache(redact)  # thousands may end with one sentence
        for problem, ending in endings:
            state = self._by_id.get(problem.incident_id)
            if state and state.dismissed:
                state.dismissed = False
            elif (
                problem.state in (ProblemState.OPEN, ProblemState.SUPERSEDED)
                and problem.state is not ending.state
            ):
                summary = redacted(ending.summary, secrets_to_mask(problem.finding, self._secrets))
                problem = replace(problem, ending=replace(ending, summary=summary))
                ended.setdefault(problem.incident_id, []).append(problem)
        open_states = [state for id_ in ended if (state := self._by_id.get(id_)) and state.is_open]
        for state in open_states:
            self._store(state)
        self._problems.put(problem for problems in ended.values() for problem in problems)
        for state in open_states:
            # Those that were at hand stay so until the messages are made, and older ones take their place.
            at_hand = {one.key: one for one in ended[state.id] if one.key in state.problems}
            newest = {one.key: one for one in self._problems.of(state.id, ProblemState.OPEN, NEWEST_PROBLEMS)}
            self._stored[state.id] = state.problems = {**newest, **state.problems, **at_hand}
        for state in open_states:
            self._end_if_over(state, max(ended[state.id], key=lambda one: one.finding.weight), actor)

    def _end_if_over(self, state: IncidentState, last: Problem, actor: str) -> None:
        if still_open := {one.key: one.finding for one in state.open_problems}:
            if state.incident.finding.problem_key not in still_open:
                state.change(finding=max(still_open.values(), key=lambda one: one.weight))
        elif last.ending:
            is_recovery = last.finding.occurrence and last.state is not ProblemState.DROPPED
            summary = last.ending.summary + (self._still_failed(state) if is_recovery else "")
            self._end(state, summary, actor, at_once=last.ending.notify_now)

    def _still_failed(self, state: IncidentState) -> str:
        """A sentence that names the failed runs which a recovery leaves as they are."""
        kind, dag_id = state.incident.kind, state.incident.dag_id
        runs = self._problems.superseded_runs(state.id) if kind in (Kind.FAILED, Kind.SHARED_ERROR) else []
        for other in self._latest[dag_id].values():
            if other.incident.kind is Kind.FAILED and other.incident.finding.subject != TEARDOWN:
                runs += [(dag_id or "", one.finding.run_id or "") for one in other.open_problems]
        names = [run_id if dag_id else f"{run_id} of {of_dag}" for of_dag, run_id in dict.fromkeys(runs)]
        if not names:
            return ""
        return (
            f" Run {names[0]} is still failed."
            if len(names) == 1
            else f" Runs {join_names(names)} are still failed."
        )

    def _end(self, state: IncidentState, ending: str, actor: str = SYSTEM, *, at_once: bool = False) -> None:
        finding = replace(state.incident.finding, impact=None)  # it holds up nothing any more
        state.change(ended_at=self._now, ending=ending, finding=finding)
        state.log(EventType.ENDED, self._now, ending, actor)
        if at_once:
            state.hold = timedelta(0)

    def _group_shared_errors(self, router: Router) -> dict[str, list[IncidentState]]:
        """Opens, joins and ends the incidents of shared errors. Gives the members of each open one."""
        errors = self._latest.setdefault(None, {})
        members = shared.group(
            self.states, router, lambda finding: self._open(finding, errors.get(finding.key))
        )
        for state in self.states:
            if state.is_open and state.incident.kind is Kind.SHARED_ERROR and state.id not in members:
                self._end(state, state.incident.finding.ending + self._still_failed(state))
        return members


def _keep_few_problems(state: IncidentState) -> None:
    """Keeps the newest at hand, and one for each error, so that many failures hide no earlier error."""
    kept = list(state.problems.values()) if state.dismissed else state.open_problems
    if len(kept) == len(state.problems) < NEWEST_PROBLEMS:
        return
    kept.sort(key=lambda one: (one.finding.since, one.key))
    by_error = {(one.signature, one.shared_id): one.key for one in kept}
    is_crowded = len(kept) >= NEWEST_PROBLEMS and len(by_error) > 1
    state.examples = tuple(sorted(list(by_error.values())[:NEWEST_PROBLEMS])) if is_crowded else ()
    keys = {*state.examples, *(one.key for one in kept[-NEWEST_PROBLEMS:])}
    state.problems = {one.key: one for one in reversed(kept) if one.key in keys}


def _puts_at_risk(finding: Finding) -> bool:
    return bool(finding.impact and finding.impact.risks)
