"""Reads whether a finished run did its work."""

from sla_gate.airflow import Airflow, AirflowError, Unreachable
from sla_gate.config import DagRule
from sla_gate.detect.which_runs import Work, failures_that_count
from sla_gate.detect.work import work_shown_by
from sla_gate.model import Run, RunState
from sla_gate.model.gate import NOTHING_WRONG, TaskResults


def read_task_results(airflow: Airflow, run: Run, rule: DagRule) -> TaskResults:
    """A failed run needs no more proof, but a green one is never called clean on a partial read."""
    if not run.finished:
        return NOTHING_WRONG
    try:
        listing = airflow.tasks(run.dag_id, run.run_id, states=("failed",))
    except AirflowError:
        if run.state is RunState.FAILED:
            return TaskResults(failed=())
        raise
    failed = failures_that_count(listing.items, rule)
    if failed or run.state is RunState.FAILED:
        return TaskResults(tuple(failed))
    if not listing.complete:
        raise Unreachable(f"Airflow gave only part of the tasks of run {run.run_id}; check the run again.")
    succeeded = airflow.tasks(run.dag_id, run.run_id, states=("success",), limit=1).items
    if work_shown_by(succeeded) is Work.DONE:
        return NOTHING_WRONG
    count = airflow.tasks(run.dag_id, run.run_id, limit=1).total
    # A DAG may have no task at all.
    return TaskResults(empty=bool(count or airflow.task_graph(run.dag_id)), count=count)
