import shutil
from contextlib import ExitStack, closing

import pytest

from sla_gate_tests.alerts.alerting import Alerting


@pytest.fixture(scope="session")
def migrated(tmp_path_factory):
    """A home with an empty store. Copying it is quicker than migrating."""
    with closing(Alerting(tmp_path_factory.mktemp("migrated"))) as alerting:
        alerting.configure(team={"type": "log"})
    return alerting.folder


@pytest.fixture
def alerting(tmp_path, migrated):
    shutil.copytree(migrated, tmp_path, dirs_exist_ok=True)
    with closing(Alerting(tmp_path)) as alerting:
        yield alerting


@pytest.fixture
def serve(alerting):
    """Starts a service. It stops before the notifiers do, which ends any hang."""
    with ExitStack() as stack:
        yield stack.enter_context
