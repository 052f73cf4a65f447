import pytest

from sla_gate_tests.dependencies.pipeline import Pipeline


@pytest.fixture(autouse=True)
def no_logged_exception(caplog):
    """The watch logs a fault in following dependencies, and goes on."""
    yield
    assert not [record.exc_text for record in caplog.get_records("call") if record.exc_info]


@pytest.fixture
def chain(either):
    return Pipeline(either)


@pytest.fixture
def chain3(scene):
    return Pipeline(scene)
