"""Reads single runs by their id: those that were lost from a list, and those whose row did not parse."""

from sla_gate.airflow import Airflow, AirflowError
from sla_gate.collect.writer import MirrorWriter
from sla_gate.model import Listing
from sla_gate.model.progress import RunKey
from sla_gate.store.mirror import runs

FEW = 3  # up to so many are read one by one, and more with one list query


def read_lost(airflow: Airflow, writer: MirrorWriter) -> bool:
    """Returns whether there were any. A run that cannot be read keeps its DAG from being evaluated."""
    with writer.store.read() as tx:
        lost = runs.lost(tx, FEW)
    for key in lost:
        try:
            read_run(airflow, writer, key)
        except AirflowError:
            with writer.write() as tx:
                runs.postpone(tx, key, airflow.now())
            raise
    return bool(lost)


def read_run(airflow: Airflow, writer: MirrorWriter, key: RunKey) -> None:
    read_at, run = airflow.now(), airflow.run(*key)
    with writer.write() as tx:
        writer.mark_readable(tx, *key)
        if run:
            writer.put_runs(tx, Listing((run,), 1, complete=True), read_at)
        else:
            runs.mark_deleted(tx, key, read_at)
