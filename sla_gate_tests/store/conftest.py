from contextlib import ExitStack, closing

import pytest

from sla_gate.config import load_settings
from sla_gate.store import Store, database
from sla_gate_tests.postgres import Postgres
from sla_gate_tests.store.shared import ON_POSTGRESQL


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def file(tmp_path):
    """Where the SQLite store is, unless a test names a database."""
    return tmp_path / "home" / "sla-gate.db"


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=ON_POSTGRESQL)])
def url(request, file):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{file}"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def open_store(tmp_path, file):
    def open_store(url="", airflow="url: http://one.test"):
        rules = tmp_path / "store.yaml"
        rules.write_text(f"airflow: {{{airflow}}}")
        settings = load_settings(rules, {"SLA_GATE_HOME": str(file.parent), "SLA_GATE_DATABASE_URL": url})
        return stack.enter_context(closing(Store.open(settings)))

    with ExitStack() as stack:
        yield open_store


@pytest.fixture
def short_lock_wait(monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 0.2)
