import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing

import pytest

from sla_gate.config import load_settings
from sla_gate.model import Run, RunState, RunType
from sla_gate.store import Store, retries, tables
from sla_gate_tests.store.shared import NOW, note, notes

RACERS = 6


@pytest.fixture(scope="module")
def race():
    """Calls `racer(number, start, *args)` in several processes. `start.wait()` lines them up."""
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(RACERS, context) as pool:

        def race(racer, *args):
            start = manager.Barrier(RACERS, timeout=60)
            return [done.result() for done in [pool.submit(racer, n, start, *args) for n in range(RACERS)]]

        yield race


def settings_for(url):
    return load_settings(environ={"SLA_GATE_DATABASE_URL": url, "AIRFLOW_BASE_URL": "http://one.test"})


def open_and_write(number, start, url):
    settings = settings_for(url)
    start.wait()
    with closing(Store.open(settings)) as store:
        note(store, str(number))


def claim_a_retry(number, start, url, dag_id):
    failed = Run(dag_id, f"run_{number}", RunState.FAILED, RunType.MANUAL, NOW)
    with closing(Store.open(settings_for(url))) as store:
        start.wait()
        with store.write() as tx:
            return retries.claim(tx, failed, NOW)


def test_processes_that_open_a_new_store_at_once_all_get_the_same_one(race, open_store, url):
    race(open_and_write, url)

    assert sorted(notes(open_store(url))) == [str(number) for number in range(RACERS)]


def test_no_process_fails_while_another_switches_to_wal(race, open_store, tmp_path):
    for attempt in range(15):
        url = f"sqlite:///{tmp_path / f'{attempt}.db'}"
        race(open_and_write, url)

        assert len(notes(open_store(url))) == RACERS


def test_racing_claims_spend_exactly_the_budget(race, open_store, url):
    granted = [sum(race(claim_a_retry, url, f"dag_{number}")) for number in range(10)]

    assert granted == [retries.BUDGET] * 10
    with open_store(url).read() as tx:
        assert len(tx.select(tables.claims)) == retries.BUDGET * 10
