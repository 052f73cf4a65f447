"""Which DAGs are to be evaluated next."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any

import sqlalchemy as sa

from sla_gate.store.mirror.tables import dags
from sla_gate.store.tables import Moment
from sla_gate.store.transaction import Transaction, among, batches, of_airflow

_FIRST = datetime(1999, 1, 1, tzinfo=timezone.utc)
AT_ONCE = datetime(2000, 1, 1, tzinfo=timezone.utc)
_NEXT = datetime(2000, 1, 2, tzinfo=timezone.utc)


@dataclass(frozen=True)
class Soonest:
    wake_at: datetime | None
    limit_at: datetime | None


def _least(column: sa.Column[datetime], *where: sa.ColumnElement[bool]) -> sa.ScalarSelect[datetime]:
    return sa.select(sa.func.min(column)).where(of_airflow(dags), *where).scalar_subquery()


_NOW, _MOST = sa.bindparam("now", type_=Moment), sa.bindparam("most", type_=sa.Integer)
_UPDATE = dags.update().where(of_airflow(dags), among(dags.c.dag_id, "dag_ids"))
_MARK = _UPDATE.values(
    wake_at=sa.case((dags.c.wake_at < AT_ONCE, dags.c.wake_at), else_=sa.literal(AT_ONCE, Moment))
)
_DUE = (
    sa.select(dags.c.dag_id)
    .where(of_airflow(dags), dags.c.wake_at <= _NOW)
    .order_by(dags.c.wake_at)
    .limit(_MOST)
)
_SOONEST = sa.select(_least(dags.c.wake_at), _least(dags.c.limit_at, dags.c.limit_at > _NOW))
_WITH_NEEDS = sa.select(dags.c.dag_id).where(of_airflow(dags), dags.c.needs_at.is_not(None)).limit(1)
_DEFERRED = (
    sa.select(dags.c.dag_id, dags.c.deferred_since)
    .where(of_airflow(dags), dags.c.deferred_since <= _NOW)
    .order_by(dags.c.deferred_since)
)


def update(tx: Transaction, dag_ids: Iterable[str], **values: Any) -> None:
    for batch in batches(dag_ids):
        tx.run(_UPDATE, dag_ids=batch, **values)


def mark_changed(tx: Transaction, dag_ids: Iterable[str]) -> None:
    for batch in batches(dag_ids):
        tx.run(_MARK, dag_ids=batch)


def mark_failed(tx: Transaction, dag_ids: Iterable[str]) -> None:
    """Has the DAGs evaluated before any that has only changed, of which there may be thousands."""
    update(tx, dag_ids, wake_at=_FIRST)


def wake_all(tx: Transaction, *where: sa.ColumnElement[bool]) -> None:
    """Has the DAGs evaluated soon, after those whose runs have changed."""
    tx.update(dags, *where, dags.c.wake_at.is_(None) | (dags.c.wake_at > _NEXT), wake_at=_NEXT)


def due(tx: Transaction, now: datetime, most: int) -> list[str]:
    return list(tx.run(_DUE, now=now, most=most).scalars())


def soonest(tx: Transaction, limits_after: datetime) -> Soonest:
    return Soonest(*tx.run(_SOONEST, now=limits_after).one())


def any_has_needs(tx: Transaction) -> bool:
    return tx.run(_WITH_NEEDS).first() is not None


def wake_those_with_needs(tx: Transaction) -> None:
    wake_all(tx, dags.c.needs_at.is_not(None))


def deferred(tx: Transaction, since_before: datetime) -> dict[str, datetime]:
    """The DAGs that could not be evaluated since then, longest first."""
    return {row[0]: row[1] for row in tx.run(_DEFERRED, now=since_before)}
