"""The runs, tasks and links that a critical path goes through: from the mirror, or else from Airflow."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache
from typing import TypeVar

from sla_gate.airflow import Airflow, AirflowError, Unreachable, run_origins
from sla_gate.airflow.paging import PAGE_ROWS
from sla_gate.detect.critical_path.links import TRIGGER_LAG
from sla_gate.detect.evaluation import RUNS_WITH_TASKS, WINDOW
from sla_gate.detect.forecast.profile import RUNS_NEEDED, is_good
from sla_gate.model import Run, RunType, Task, TaskGraph
from sla_gate.model.dependencies import Edge, EdgeKind, Target, Wait
from sla_gate.model.mirror import Attempt
from sla_gate.store import Transaction, cursor, why_queries
from sla_gate.store.mirror import dags, edges, runs
from sla_gate.store.mirror import tasks as mirrored_tasks

T = TypeVar("T")

MOST_TASKS_TOGETHER = 2000
STAMP_ERROR = timedelta(minutes=5)  # between the clocks of the hosts that save tasks
FRESH_FOR = timedelta(minutes=2)  # how old the mirror's picture of something that is going on may be


class RunSource:
    """Answers for the moment `now`. It asks Airflow only what the mirror lacks.

    Without `airflow`, or once it cannot be reached, the mirror's answer stands. `error` then says why.
    """

    def __init__(
        self, read: Callable[[], AbstractContextManager[Transaction]], airflow: Airflow | None, now: datetime
    ) -> None:
        self._read, self._airflow, self._now = read, airflow, now
        self.error: AirflowError | None = None
        self.is_whole = True  # no question has gone unanswered
        with read() as tx:
            polled_at = cursor.load(tx).progress.runs_at
        self._is_watched = polled_at is not None and now - polled_at <= FRESH_FOR
        self._attempts: dict[tuple[str, str], Attempt] = {}
        self._tasks: dict[Run, Sequence[Task]] = {}
        self._mirrored_graph, self._edges = cache(self._read_mirrored_graph), cache(self._read_edges)
        self._graphs: dict[str, TaskGraph | None] = {}
        self._listed = cache(self._list_runs)
        self._targets, self._tries = cache(self._read_targets), cache(self._read_tries)

    def runs(self, dag_id: str, until: datetime) -> Sequence[Run]:
        return self._listed(dag_id, until)

    def run(self, dag_id: str, run_id: str) -> Run | None:
        with self._read() as tx:
            attempt = runs.last_attempts(tx, [(dag_id, run_id)]).get((dag_id, run_id))
        mirrored = self._keep(attempt) if attempt and attempt.latest else None
        if mirrored and self._is_watched:
            return mirrored
        return self._ask(lambda airflow: airflow.run(dag_id, run_id)) or mirrored

    def tasks(self, run: Run) -> Sequence[Task]:
        if run not in self._tasks:
            self._load_mirrored([run])
        if run not in self._tasks:
            listing = self._ask(lambda airflow: airflow.tasks(run.dag_id, run.run_id))
            self._tasks[run] = listing.items if listing and listing.complete else ()
        return self._tasks[run]

    def good_runs(self, run: Run) -> Sequence[tuple[Run, Sequence[Task]]]:
        """The last ones before it, or fewer of them if they have very many tasks."""
        earlier = [one for one in self.runs(run.dag_id, run.due) if one.run_id != run.run_id and is_good(one)]
        recent = sorted(earlier, key=lambda one: one.attempt, reverse=True)[:RUNS_WITH_TASKS]
        self._load_mirrored(recent)
        if sum(one in self._tasks for one in recent) < min(len(recent), RUNS_NEEDED):
            self._load_together(recent)
        found: list[tuple[Run, Sequence[Task]]] = []
        for one in sorted(recent, key=lambda one: one not in self._tasks):
            tasks = self.tasks(one) if one in self._tasks or len(found) < RUNS_NEEDED else ()
            if tasks and not any(task.failed for task in tasks):
                found.append((one, tasks))
        return found

    def graph(self, run: Run) -> TaskGraph:
        """The DAG as it is now, unless the mirror read it after the run began."""
        mirrored = self._mirrored_graph(run.dag_id)
        if mirrored.graph and mirrored.graph_at and mirrored.graph_at >= run.attempt:
            return mirrored.graph
        if run.dag_id not in self._graphs:
            self._graphs[run.dag_id] = self._ask(lambda airflow: airflow.task_graph(run.dag_id))
        return self._graphs[run.dag_id] or mirrored.graph or {}

    def tries(self, task: Task) -> Sequence[Task] | None:
        return self._tries(task)

    def starters(self, run: Run) -> Sequence[Edge]:
        mirrored = [edge for edge in self._edges(run.dag_id) if edge.kind is not EdgeKind.SENSOR]
        if self._is_watched and (mirrored or run.run_type is RunType.MANUAL):
            return mirrored
        if run.run_type is RunType.DATA:
            return self._ask(lambda airflow: run_origins.read_producers(airflow.session, run)) or mirrored
        since = run.due - 2 * TRIGGER_LAG
        return self._ask(lambda airflow: run_origins.read_triggers(airflow.session, run, since)) or mirrored

    def waits(self, run: Run, task: Task) -> Sequence[Wait]:
        """As Airflow shows them for this run, or else as the DAG's edges and its other runs suggest."""
        sensed = [
            edge.upstream
            for edge in self._edges(run.dag_id)
            if (edge.kind, edge.task_id) == (EdgeKind.SENSOR, task.task_id)
            or (edge.kind is EdgeKind.DECLARED and task.is_sensor)
        ]
        if not (sensed or task.is_sensor or "Trigger" in (task.operator or "")):
            return ()
        with self._read() as tx:
            known = edges.dependencies_of(tx, [run.dag_id])[run.dag_id].runs
        of_task = {
            run_id: [wait for wait in read.waits if wait.task_id == task.task_id]
            for run_id, read in known.items()
        }
        if (own := of_task.get(run.run_id)) and all(wait.run_id for wait in own):
            return own
        targets = (target for target in self._targets(run) if target.edge.task_id == task.task_id)
        if shown := [wait for target in targets for wait in self._waits_of(target)]:
            return shown
        task_ids = {wait.dag_id: wait.task_ids for waits in of_task.values() for wait in waits}
        return own or [Wait(task.task_id, dag_id, task_ids.get(dag_id, ())) for dag_id in sensed]

    def keep_in_mirror(self, tx: Transaction) -> None:
        """Stores the graphs and the ended runs' tasks that it has read, to spare the next requests."""
        read = {(run.dag_id, run.run_id): run for run, tasks in self._tasks.items() if tasks and run.finished}
        lacking = {
            key: self._tasks[read[key]]
            for key, attempt in runs.last_attempts(tx, read).items()
            if attempt.tasks_at is None and attempt.run.ended == read[key].ended
        }
        mirrored_tasks.put_whole(tx, lacking, self._now)
        for dag_id, graph in self._graphs.items():
            if graph:
                dags.put_graph(tx, dag_id, graph, self._now)

    def _ask(self, question: Callable[[Airflow], T]) -> T | None:
        try:
            if self._airflow:
                return question(self._airflow)
        except AirflowError as error:
            self.error = error
            self._airflow = None if isinstance(error, Unreachable) else self._airflow
        self.is_whole = False
        return None

    def _keep(self, attempt: Attempt) -> Run:
        self._attempts[attempt.run.dag_id, attempt.run.run_id] = attempt
        return attempt.run

    def _list_runs(self, dag_id: str, until: datetime) -> Sequence[Run]:
        with self._read() as tx:
            mirrored = list(map(self._keep, why_queries.attempts_until(tx, dag_id, until)))
        has_enough = sum(map(is_good, mirrored)) > RUNS_NEEDED
        if self._is_watched and (has_enough or not self._airflow):
            return mirrored
        listing = self._ask(lambda airflow: airflow.runs(dag_id, by_due=True, due_until=until, limit=WINDOW))
        # Airflow 2 can only be asked by logical date, which lies before the due time.
        return [run for run in listing.items if run.due <= until] if listing else mirrored

    def _load_mirrored(self, wanted: Sequence[Run]) -> None:
        """Takes the tasks of those runs, all of one DAG, that the mirror holds whole and up to date."""
        held = [run for run in wanted if run not in self._tasks and self._has_tasks(run)]
        if held:
            with self._read() as tx:
                found = why_queries.tasks_of(tx, held[0].dag_id, [run.run_id for run in held])
            self._tasks |= {run: found[run.run_id] for run in held if run.run_id in found}

    def _load_together(self, wanted: Sequence[Run]) -> None:
        """Reads the tasks of those runs, all of one DAG, in one list, if that is short enough."""
        dag_id, since = wanted[0].dag_id, min(run.due for run in wanted) - STAMP_ERROR
        listing = self._ask(lambda airflow: airflow.tasks(dag_id, updated_since=since, limit=PAGE_ROWS))
        if listing and not listing.complete and listing.total <= MOST_TASKS_TOGETHER:
            listing = self._ask(lambda airflow: airflow.tasks(dag_id, updated_since=since))
        if listing and listing.complete:
            found = mirrored_tasks.by_run(listing.items)
            self._tasks |= {run: found.get((dag_id, run.run_id), ()) for run in wanted}

    def _has_tasks(self, run: Run) -> bool:
        attempt = self._attempts.get((run.dag_id, run.run_id))
        if attempt is None or attempt.tasks_at is None or attempt.run.ended != run.ended:
            return False
        return run.finished or (not self._airflow and self._now - attempt.tasks_at <= FRESH_FOR)

    def _read_mirrored_graph(self, dag_id: str) -> why_queries.MirroredGraph:
        with self._read() as tx:
            return why_queries.graph_of(tx, dag_id)

    def _read_tries(self, task: Task) -> Sequence[Task] | None:
        return self._ask(lambda airflow: run_origins.read_tries(airflow.session, task))

    def _read_edges(self, dag_id: str) -> Sequence[Edge]:
        with self._read() as tx:
            return edges.StoredGraph(tx).into(dag_id)

    def _read_targets(self, run: Run) -> Sequence[Target]:
        return (
            self._ask(lambda airflow: airflow.dependencies.targets(run.dag_id, run.run_id, states=())) or ()
        )

    def _waits_of(self, target: Target) -> Iterator[Wait]:
        edge = target.edge
        if edge.kind is EdgeKind.TRIGGER:
            yield from [Wait(edge.task_id, edge.downstream, (), True, target.run_id)] if target.run_id else []
            return
        wait = Wait(
            edge.task_id, edge.upstream, (f"{target.task_group}.",) if target.task_group else target.task_ids
        )
        if not target.logical_dates:
            yield wait
            return
        date = max(target.logical_dates)
        found = self._ask(
            lambda airflow: airflow.runs(edge.upstream, logical_date=date, limit=1, count=False)
        )
        yield replace(wait, is_known=True, run_id=found.items[0].run_id if found and found.items else None)
