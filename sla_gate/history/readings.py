"""What an evaluation of the past asks for and the mirror lacks. Airflow answers as things stand today."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from functools import cached_property

from sla_gate.airflow import Airflow, LoginRefused, Refused, Unreachable
from sla_gate.collect.reconcile import FEW, STAMP_ERROR
from sla_gate.model import Run, Task, TaskGraph
from sla_gate.model.mirror import Attempt
from sla_gate.store import Transaction
from sla_gate.store.mirror import tasks

# After so many quick runs that did their work, a DAG's quick runs are no longer read one by one.
QUICK_RUNS_READ = 10
KINDS_OF_SKIPS_KEPT = 100


class Readings:
    """Reads one DAG's tasks and graph. With no `airflow`, only the stored tasks can be read."""

    def __init__(self, tx: Transaction, airflow: Airflow | None, dag_id: str) -> None:
        self._tx, self._airflow, self._dag_id = tx, airflow, dag_id
        self._quick: list[timedelta] = []
        self._harmless_skips: list[Counter[str]] = []

    @cached_property
    def graph(self) -> TaskGraph:
        with suppress(LoginRefused, Refused):
            return self._airflow.task_graph(self._dag_id) if self._airflow else {}
        return {}

    def tasks(self, attempt: Attempt) -> Sequence[Task] | None:
        """Returns the run's tasks, or None if they cannot be asked for. Raises AirflowError."""
        run = attempt.run
        if attempt.tasks_at and run.finished:
            return tasks.of_run(self._tx, run.dag_id, run.run_id)
        if self._airflow is None:
            return None
        listing = self._airflow.tasks(run.dag_id, run.run_id)
        if not listing.complete:
            raise Unreachable(f"Airflow gave only part of the tasks of run {run.run_id} of {run.dag_id}.")
        return listing.items

    def tasks_of_each(self, attempts: Sequence[Attempt]) -> list[Sequence[Task] | None]:
        """Returns the tasks of consecutive finished runs. One list for the DAG spares most requests."""
        runs = [attempt.run for attempt in attempts if not attempt.tasks_at]
        if self._airflow is None or len(runs) <= FEW:
            return list(map(self.tasks, attempts))
        listing = self._airflow.tasks(
            self._dag_id,
            updated_since=min(run.attempt for run in runs) - STAMP_ERROR,
            updated_until=max(run.ended or run.attempt for run in runs) + STAMP_ERROR,
        )
        if not listing.complete:
            raise Unreachable(f"Airflow gave only part of the tasks of {self._dag_id}.")
        listed = tasks.by_run(listing.items)
        return [
            self.tasks(one) if one.tasks_at else listed.get((self._dag_id, one.run.run_id), ())
            for one in attempts
        ]

    def quick_tasks(self, attempt: Attempt) -> Sequence[Task] | None:
        """Returns the tasks of a green run that ended very soon, or None if it is trusted without them."""
        if self._is_usually_quick(attempt.run):
            return None
        read = self.tasks(attempt)
        if attempt.run.duration and (not read or any(task.state == "success" for task in read)):
            self._quick = sorted([*self._quick, attempt.run.duration])[:QUICK_RUNS_READ]
        return read

    def tasks_after_skips(self, attempt: Attempt) -> Sequence[Task] | None:
        """Returns the tasks of a green run that skipped some. None if a run with the same skips did work."""
        skips = Counter(task.task_id for task in attempt.skipped)
        if skips in self._harmless_skips:
            return None
        read = self.tasks(attempt)
        if any(task.state == "success" for task in read or ()):
            self._harmless_skips = [skips, *self._harmless_skips][:KINDS_OF_SKIPS_KEPT]
        return read

    def _is_usually_quick(self, run: Run) -> bool:
        return len(self._quick) >= QUICK_RUNS_READ and (run.duration or timedelta()) >= self._quick[0]
