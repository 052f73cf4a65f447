"""Keeps the mirror to `keep_history`, and all tasks to a DAG's recent runs."""

from datetime import datetime

import sqlalchemy as sa

from sla_gate.detect.evaluation import RUNS_WITH_TASKS
from sla_gate.store.mirror.tables import attempts, deadlines, tasks
from sla_gate.store.transaction import Transaction


def prune(tx: Transaction, before: datetime) -> None:
    """Deletes old rows. A DAG keeps its newest runs at any age: a quarterly one has no more to go by."""
    newer = attempts.alias()
    oldest_kept = (
        sa.select(newer.c.ended)
        .where(newer.c.airflow_id == attempts.c.airflow_id, newer.c.dag_id == attempts.c.dag_id)
        .where(newer.c.ended.is_not(None))
        .order_by(newer.c.ended.desc())
        .offset(RUNS_WITH_TASKS - 1)
        .limit(1)
        .scalar_subquery()
    )
    is_older = attempts.c.ended < oldest_kept
    tx.update(attempts, attempts.c.tasks_at.is_not(None), is_older, tasks_at=None)
    tx.delete(attempts, attempts.c.ended < before, is_older)
    tx.delete(attempts, attempts.c.deleted, attempts.c.read_at < before)
    tx.delete(deadlines, deadlines.c.deadline < before)

    its_run = sa.exists().where(
        *(attempts.c[name] == tasks.c[name] for name in ("airflow_id", "dag_id", "run_id"))
    )
    in_use = its_run.where(attempts.c.latest, attempts.c.tasks_at.is_not(None) | attempts.c.ended.is_(None))
    may_be_empty = (tasks.c.state == "skipped") & its_run.where(attempts.c.clean.is_(None))
    notable = (tasks.c.state == "failed") | tasks.c.retried | may_be_empty
    tx.delete(tasks, ~tasks.c.active, ~in_use, ~notable | tasks.c.state.is_(None))
    tx.delete(tasks, ~its_run, tasks.c.ended.is_(None) | (tasks.c.ended < before), ~tasks.c.active)
