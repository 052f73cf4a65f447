"""Builders of past runs, and ways to ask the commands about them."""

from datetime import timedelta
from functools import partial

from sla_gate.config.rules.matching import holds
from sla_gate.history.importer import import_history
from sla_gate.history.periods import choose_period
from sla_gate.report.stats import dag_rows
from sla_gate_tests.watch import histories

MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)


def past_run(
    scene, dag_id, due, minutes=5, state="success", *, failed_task=None, retried=None, wait=0, **fields
):
    """A run that Airflow started so many minutes after it was due. The scene's clock stays where it is."""
    now, run_id = scene.now, f"run_{due:%m%d_%H%M%S}"
    scene.now = due + wait * MINUTE
    scene.airflow.add_run(dag_id, run_id, "running", **{"run_type": "scheduled", "due": due, **fields})
    scene.now += minutes * MINUTE
    if failed_task:
        scene.airflow.set_task(dag_id, run_id, failed_task, "failed")
    if retried:
        scene.airflow.set_task(dag_id, run_id, retried, "success", tries=2, max_tries=3)
    scene.airflow.update_run(dag_id, run_id, state)
    scene.now = now
    return run_id


def daily_runs(scene, dag_id, minutes, *, last=1):
    """One at midnight for each duration, the last of them so many days ago."""
    for ago, length in enumerate(reversed(minutes), start=last):
        past_run(scene, dag_id, scene.time("00:00") - ago * DAY, length)


def figures(scene, since=None, until=None, pattern="*"):
    import_history(scene.services)
    with scene.store.read() as tx:
        rows = dag_rows(
            tx, scene.services.settings, choose_period(since, until, scene.now), partial(holds, pattern)
        )
    return {row.name: row for row in rows}


def runs_that_skip(scene, skips):
    """Hourly runs of the same length. `skips` says for each which of its tasks are skipped."""
    scene.rules("dags: [{match: etl, sla: auto}]")
    scene.airflow.add_dag("etl", graph=histories.GRAPH, schedule="0 * * * *", next_due=scene.now)
    for ago, skipped in enumerate(reversed(skips), start=1):
        histories.past_run(scene, scene.now - ago * HOUR, **dict.fromkeys(skipped, "skipped"))
