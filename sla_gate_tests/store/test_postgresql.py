"""Faults and races that only a database server has."""

import os
import subprocess
import sys
import traceback
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
import psutil
import pytest
import sqlalchemy as sa
from alembic import command

from sla_gate.store import StoreError, database, postgresql, tables
from sla_gate_tests.store.shared import ON_POSTGRESQL, note, notes

pytestmark = ON_POSTGRESQL

TESTS = Path(__file__).parents[1]


@pytest.fixture
def url(postgres):
    return postgres.new_database()


@pytest.fixture
def freeze(monkeypatch):
    """Stops the server process behind a transaction. Its socket stays open, and silent."""
    frozen = []

    def freeze(tx):
        frozen.append(psutil.Process(tx.connection.scalar(sa.select(sa.func.pg_backend_pid()))))
        frozen[-1].suspend()
        monkeypatch.setattr(postgresql, "ANSWER_SECONDS", 1)

    yield freeze
    for process in frozen:
        process.resume()


@contextmanager
def one_line_error(words, password):
    with pytest.raises(StoreError, match=words) as caught:
        yield
    assert "\n" not in str(caught.value)
    assert password not in "".join(traceback.format_exception(caught.value))


def test_a_wrong_password_is_not_repeated(open_store, postgres, url):
    wrong = postgres.password[::-1]
    with one_line_error("password authentication failed", wrong):
        open_store(url.replace(postgres.password, wrong))


@pytest.mark.parametrize("in_query", [False, True])
def test_an_absent_database_is_named(open_store, postgres, in_query):
    url = postgres.url("absent") + (f"?password={postgres.password}" if in_query else "")
    with one_line_error('"absent" does not exist', postgres.password):
        open_store(url)


def test_a_store_outlasts_its_servers_restart(open_store, postgres, url):
    store, unaware = open_store(url), open_store(url)
    note(store, "kept")
    postgres.stop()
    try:
        with one_line_error("Connection refused", postgres.password):
            notes(store)
    finally:
        postgres.start()

    assert notes(store) == notes(unaware) == ["kept"]


@pytest.mark.parametrize(
    "step", [lambda tx: tx.select(tables.claims), lambda _: None], ids=["query", "commit"]
)
def test_a_silent_server_is_given_up_on(open_store, postgres, url, freeze, step):
    store = open_store(url)
    with one_line_error("no answer within 1 s", postgres.password), store.read() as tx:
        freeze(tx)
        step(tx)
    note(store, "after")

    assert notes(store) == ["after"]


def test_a_connection_that_went_silent_while_idle_is_replaced(open_store, url, monkeypatch):
    store = open_store(url)
    with store.read() as tx:
        backend = psutil.Process(tx.connection.scalar(sa.select(sa.func.pg_backend_pid())))
    monkeypatch.setattr(postgresql, "ANSWER_SECONDS", 1)
    backend.suspend()
    try:
        assert notes(store) == []
    finally:
        backend.resume()


def test_a_migration_may_take_longer_than_a_query(open_store, url, monkeypatch):
    def slow_upgrade(config, revision):
        config.attributes["connection"].exec_driver_sql("SELECT pg_sleep(1.1)")
        upgrade(config, revision)

    upgrade = command.upgrade
    monkeypatch.setattr(command, "upgrade", slow_upgrade)
    monkeypatch.setattr(postgresql, "ANSWER_SECONDS", 0.5)

    assert notes(open_store(url)) == []


def test_a_writer_that_went_silent_loses_its_lock(open_store, url, monkeypatch):
    silent, other = open_store(url), open_store(url)
    monkeypatch.setattr(database, "IDLE_WRITER_SECONDS", 1)
    with pytest.raises(StoreError), silent.write():
        note(other, "taken")

    assert notes(silent) == ["taken"]


@pytest.mark.parametrize("we_come_first", [True, False])
def test_it_shares_a_database_with_dagster(open_store, url, we_come_first):
    if we_come_first:
        open_store(url)
    storage = {"postgres": {"postgres_url": url.replace("://", "+psycopg2://")}}
    with dg.instance_for_test({"storage": storage}) as instance:
        instance.add_dynamic_partitions("theirs", ["kept"])
        note(open_store(url), "ours")
        instance.upgrade()

        assert (instance.get_dynamic_partitions("theirs"), notes(open_store(url))) == (["kept"], ["ours"])


@pytest.mark.parametrize(
    ("module", "words"),
    [
        ("cli/test_check.py", "racing_processes or kill_between"),
        ("watch/test_properties.py", "two_watchers"),
        ("gate/test_retry.py", ""),
    ],
)
def test_the_race_tests_pass_here_too(open_store, url, tmp_path, module, words):
    tests = [sys.executable, "-m", "pytest", TESTS / module, "-q", "-k", words, f"--basetemp={tmp_path}/run"]
    subprocess.run(tests, env=os.environ | {"SLA_GATE_TEST_DATABASE_URL": url}, check=True)

    with open_store(url).read() as tx:
        assert tx.connection.execute(tables.incidents.select()).all()
