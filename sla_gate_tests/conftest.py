import signal

import pytest

from sla_gate_tests.failures.replay import Replay
from sla_gate_tests.scene import Scene
from sla_gate_tests.served import Served

pytest_plugins = ["sla_gate_tests.browser", "sla_gate_tests.real_airflow"]


def pytest_configure():
    # A run in the background inherits ignored signals, and would pass them on to the servers that tests stop.
    for number, handler in ((signal.SIGINT, signal.default_int_handler), (signal.SIGTERM, signal.SIG_DFL)):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, handler)


@pytest.fixture
def scene(tmp_path):
    """A fake Airflow 3, a store and a clock that the test moves."""
    with Scene(tmp_path) as scene:
        yield scene


@pytest.fixture(params=[2, 3], ids=["airflow2", "airflow3"])
def either(request, tmp_path):
    """A scene on each Airflow version."""
    with Scene(tmp_path, major=request.param) as scene:
        yield scene


@pytest.fixture(params=["2.11.2", "3.3.2"])
def replay(request):
    """One failed task on each Airflow version, whose log the test chooses."""
    with Replay(request.param) as replay:
        yield replay


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A fake Airflow on loopback, with the environment and the working folder set up to use it."""
    with Served(tmp_path) as served:
        monkeypatch.chdir(tmp_path)
        monkeypatch.delenv("DAGSTER_HOME", raising=False)
        for name, value in served.env.items():
            monkeypatch.setenv(name, value)
        yield served
