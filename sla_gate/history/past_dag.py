"""Walks one DAG through its past, and gives the facts that a watch would have had at each moment."""

from bisect import insort
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice, takewhile

from sla_gate.airflow import Airflow
from sla_gate.config import DagRule, Settings
from sla_gate.detect.context import DagContext
from sla_gate.detect.evaluate import context_for
from sla_gate.detect.evaluation import (
    RUNS_WITH_TASKS,
    WINDOW,
    DagFacts,
    Visibility,
    WatchState,
    possible_repairs,
)
from sla_gate.detect.work import ended_far_sooner
from sla_gate.history.as_of import PastSchedule, attempt_at, moments_of, task_at
from sla_gate.history.readings import Readings
from sla_gate.model import Dag, Key, Run, RunState, RunType, Task, TaskGraph
from sla_gate.model.mirror import Attempt, MirroredDag
from sla_gate.model.problem import NEWEST_PROBLEMS, Problem
from sla_gate.model.progress import Need, Topic
from sla_gate.store import Transaction
from sla_gate.store.mirror import past
from sla_gate.store.mirror.facts import DUES_WITHIN, LONGEST_KEPT, LONGEST_WITHIN

AttemptKey = tuple[datetime, str, int]  # in the order that facts hold them
OpenProblems = Mapping[Key, dict[str, Problem]]  # by incident and by their own keys, oldest first
Detect = Callable[[DagFacts, DagRule, Visibility], DagContext]


class PastDag:
    """One DAG as a watch would have seen it, at a time that only moves forward.

    Call `advance` with rising times from `since` on, and `evaluate` wherever an evaluation is wanted. Pauses
    and import errors leave no trace in Airflow, so the DAG counts as available throughout.
    """

    def __init__(
        self,
        tx: Transaction,
        airflow: Airflow | None,
        settings: Settings,
        dag: Dag,
        rule: DagRule,
        since: datetime,
    ) -> None:
        self._rule, self._settings = rule, settings
        self._readings = Readings(tx, airflow, dag.dag_id)
        self._schedule = PastSchedule(dag, past.scheduled(tx, dag.dag_id, since))
        self._coming: Iterator[Attempt] = past.attempts_from(tx, dag.dag_id, since)
        self._ahead: deque[Attempt] = deque()
        self._next = self._take()
        # Nothing is owed before a DAG's first run: it may not have existed.
        first = self._next.run.created if self._next else since
        self.since = self.now = max(since, first)
        self.state = WatchState(self.since, evaluated=True)
        available = replace(dag, paused=False, active=True, broken=False, next_due=None)
        self._mirrored = MirroredDag(available, first if first >= since else None, ever_active=True)
        self._announced: MirroredDag | None = None

        self._stored: dict[AttemptKey, Attempt] = {}  # as the mirror has them
        self._shown: dict[AttemptKey, Attempt] = {}  # as they were at `now`
        self._order: list[AttemptKey] = []
        self._going: list[AttemptKey] = []
        self._finished: deque[AttemptKey] = deque()
        self._successes: deque[Run] = deque()
        self._dues: deque[datetime] = deque()
        self._tasks: dict[str, tuple[Run, Sequence[Task]]] = {}
        self._graph: TaskGraph | None = None
        self._past_tasks_at: datetime | None = None

    @property
    def next_change(self) -> datetime | None:
        moments = [moment for key in self._going for moment in moments_of(self._stored[key])]
        return self._first_ahead(moments)

    @property
    def next_end(self) -> datetime | None:
        """When an attempt may next end."""
        return self._first_ahead(list(filter(None, (self._stored[key].run.ended for key in self._going))))

    @property
    def follows_tasks(self) -> datetime | None:
        """The latest start of an unfinished run whose tasks were asked for."""
        return max(
            (self._shown[key].run.attempt for key in self._going if key[1] in self._tasks), default=None
        )

    def advance(self, now: datetime, *, keep_watched: bool = False) -> bool:
        """Moves on to `now`, and returns whether an attempt has ended that needs a result.

        With `keep_watched`, one that the live watch gave a result needs none.
        """
        self._forget_the_oldest()
        self.now = now
        while self._next and self._next.run.created <= now:
            self._add(self._next)
            self._next = self._take()
        ended = [key for key in self._going if (at := self._stored[key].run.ended) and at <= now]
        for key in sorted(ended, key=lambda key: self._stored[key].run.ended or now):
            self._finish(key, keep_watched and self._stored[key].evaluated)
        self._going = [key for key in self._going if key not in self._shown or not self._shown[key].run.ended]
        return any(not self._shown[key].evaluated for key in ended)

    def upcoming(self) -> Iterator[Attempt]:
        """The attempts that are still to be created, with how they will end."""
        if self._next:
            yield from (self._next, *self._ahead)
        for attempt in self._coming:
            self._ahead.append(attempt)
            yield attempt

    def pass_over(self, until: datetime) -> None:
        """Moves on without an evaluation. The runs on the way count as having done their work."""
        since = self.now
        self.advance(until)
        for key in takewhile(
            lambda key: (self._shown[key].run.ended or since) > since, reversed(self._finished)
        ):
            self._shown[key] = replace(self._shown[key], evaluated=True, did_work=True)

    def evaluate(
        self, detect: Detect, problems: OpenProblems | None = None, *, everything: bool = False
    ) -> DagContext:
        """Makes the readings that an evaluation waits for, or with `everything`, all that are asked for."""
        while True:
            context = detect(self._facts(problems or {}), self._rule, self._visibility)
            wanted = context.needs if everything or context.deferred else {}
            if not [need for need in wanted if self._read(context, need, everything)]:
                break
        self.state = context.state
        for record in context.attempts:
            key = record.run.due, record.run.run_id, record.number
            self._shown[key] = replace(self._shown[key], evaluated=True, did_work=record.did_work)
        return context

    def announce(self) -> None:
        """Works out the next due time. Only deadlines and missed runs need it."""
        last = self._mirrored
        if self._announced is last:
            return
        self._expect(self._schedule.after(last.last_due))
        if self._rule.has_deadline:
            context = context_for(self._facts({}), self._rule, self._visibility)
            self._expect(self._schedule.skipped(context) or self._mirrored.expected)
        self._announced = self._mirrored

    def _expect(self, due: datetime | None) -> None:
        mirrored = self._mirrored
        since = mirrored.last_due or self.since
        dag = replace(mirrored.dag, next_due=due)
        self._mirrored = replace(mirrored, dag=dag, expected=due, expected_since=since)

    def _take(self) -> Attempt | None:
        return self._ahead.popleft() if self._ahead else next(self._coming, None)

    def _first_ahead(self, moments: list[datetime]) -> datetime | None:
        if self._next:
            moments.append(self._next.run.created)
        return min((moment for moment in moments if moment > self.now), default=None)

    def _add(self, attempt: Attempt) -> None:
        key = attempt.run.due, attempt.run.run_id, attempt.number
        self._stored[key] = attempt
        insort(self._order, key)
        self._going.append(key)
        self._mirrored = self._mirrored.served_by(attempt.run, self.now)

    def _finish(self, key: AttemptKey, evaluated: bool) -> None:
        stored = self._stored[key]
        run = stored.run
        # Whether a run with a failed task did its work depends on the rule, so that is asked again.
        did_work = None if stored.failed and not evaluated else stored.did_work
        read_at = run.ended if run.run_id in self._tasks and stored.latest else None
        self._shown[key] = Attempt(
            run,
            stored.number,
            stored.latest,
            tasks_at=read_at,
            failed=stored.failed,
            evaluated=evaluated,
            did_work=did_work,
        )
        if stored.skipped and did_work is None and not stored.failed and self._is_green(key):
            self._keep(key, self._readings.tasks_after_skips(stored))
        self._finished.append(key)
        if run.run_type is not RunType.BACKFILL:
            self._dues.append(run.due)
            while self._dues[0] < run.due - DUES_WITHIN:
                self._dues.popleft()
        if run.state is RunState.SUCCESS and self._rule.sla == "auto":
            self._successes.append(run)

    def _forget_the_oldest(self) -> None:
        """Keeps WINDOW - 1 finished attempts, the last success among them, so the next to end fits."""
        while len(self._finished) >= WINDOW:
            key = self._finished.popleft()
            if self._is_green(key) and not any(map(self._is_green, self._finished)):
                key, last_success = self._finished.popleft(), key
                self._finished.appendleft(last_success)
            self._order.remove(key)
            del self._shown[key]
            if self._stored.pop(key).latest:
                self._tasks.pop(key[1], None)
        while self._successes and (self._successes[0].ended or self.now) < self.now - LONGEST_WITHIN:
            self._successes.popleft()

    def _is_green(self, key: AttemptKey) -> bool:
        return self._shown[key].run.state is RunState.SUCCESS

    @property
    def _visibility(self) -> Visibility:
        return Visibility(
            self.now,
            self._settings.airflow.grace,
            has_every_run=True,
            in_maintenance=self._settings.in_maintenance,
        )

    def _facts(self, problems: OpenProblems) -> DagFacts:
        now = self.now
        for key in self._going:
            shown = attempt_at(self._stored[key], now)
            self._shown[key] = replace(shown, tasks_at=now) if key[1] in self._tasks else shown
        mirrored = replace(self._mirrored, past_at=now)
        return DagFacts(
            replace(mirrored, past_tasks_at=now) if self._past_tasks_at == now else mirrored,
            self.state,
            [self._shown[key] for key in self._order],
            self._tasks_of,
            listed_at=now,
            graph=self._graph,
            graph_at=None if self._graph is None else now,
            longest=self._longest,
            dues=lambda: self._dues,
            problems=lambda: self._problems_at_hand(problems),
            open_problems=lambda: [one for group in problems.values() for one in group.values()],
        )

    def _problems_at_hand(self, problems: OpenProblems) -> list[Problem]:
        """Chooses those that the store would give the watch."""
        found = [
            one for group in problems.values() for one in islice(reversed(group.values()), NEWEST_PROBLEMS)
        ]
        for run in possible_repairs(self._shown.values()):
            every = (one for group in problems.values() for one in group.values())
            found += (
                one for one in every if run.run_id == one.finding.run_id or run.covers == one.finding.covers
            )
        return found

    def _tasks_of(self, run_id: str) -> Sequence[Task]:
        if run_id not in self._tasks:
            return ()
        run, tasks = self._tasks[run_id]
        is_over = run.ended is not None and run.ended <= self.now
        return tasks if is_over else [task_at(task, run, self.now) for task in tasks]

    def _longest(self) -> list[Run]:
        return sorted(self._successes, key=lambda run: run.duration or timedelta())[-LONGEST_KEPT:]

    def _read(self, context: DagContext, need: Need, everything: bool) -> bool:
        """Makes one reading, and returns whether the facts have changed."""
        if need.topic is Topic.GRAPH and self._graph is None:
            self._graph = self._readings.graph
            return True
        if need.topic is Topic.PAST_TASKS and self._past_tasks_at != self.now:
            self._past_tasks_at = self.now
            green = [key for key in self._finished if self._is_green(key) and self._stored[key].latest]
            earlier = [key for key in green if self._shown[key].run.ended != self.now]
            wanted = earlier[-(RUNS_WITH_TASKS if everything else 1) :]
            unread = [key for key in wanted if key[1] not in self._tasks]
            for key, tasks in zip(
                unread, self._readings.tasks_of_each([self._stored[k] for k in unread]), strict=True
            ):
                self._keep(key, tasks)
            return True
        if need.topic is Topic.TASKS and need.run_id not in self._tasks:
            key = next(key for key in reversed(self._order) if key[1] == need.run_id)
            is_wanted = context.needs[need] or (everything and not self._shown[key].run.finished)
            return is_wanted and self._read_tasks(context, key)
        return False

    def _read_tasks(self, context: DagContext, key: AttemptKey) -> bool:
        """Reads the run's tasks, or trusts a finished run that looks usual, to spare a request."""
        stored, shown = self._stored[key], self._shown[key]
        if not shown.run.finished or self._rule.tasks or stored.tasks_at:
            return self._keep(key, self._readings.tasks(stored))
        in_doubt = self._is_green(key) and shown.did_work is None and ended_far_sooner(context, shown)
        if not (in_doubt and self._keep(key, self._readings.quick_tasks(stored))):
            self._shown[key] = replace(shown, trusted=True)
        return True

    def _keep(self, key: AttemptKey, tasks: Sequence[Task] | None) -> bool:
        if tasks is None:
            return False
        run = self._stored[key].run
        self._tasks[run.run_id] = run, tasks
        self._shown[key] = replace(self._shown[key], tasks_at=min(run.ended or self.now, self.now))
        return True
