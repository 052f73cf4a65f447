"""The incidents of the first release, through the migrations, on each kind of database."""

import shutil

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from sla_gate.store import incident_events, incidents, outbox, silences
from sla_gate_tests.store.sample import RULES, SAMPLES, play_morning, use_file
from sla_gate_tests.store.shared import NOW
from sla_gate_tests.web.boards import client_of, words


@pytest.fixture
def upgraded(open_store, url, file, tmp_path):
    """The rows of the 0.1.0 sample in that release's tables, opened by this version."""
    file.parent.mkdir(exist_ok=True)
    sample = sa.create_engine(f"sqlite:///{shutil.copy(SAMPLES / '0.1.0.db', tmp_path)}")
    target = sa.create_engine(url.replace("postgresql://", "postgresql+psycopg2://"))
    with sample.connect() as source, target.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "sla_gate.store:migrations")
        command.upgrade(config, "0003")
        released = sa.MetaData()
        released.reflect(source)
        for table in released.sorted_tables:
            if table.name != "sla_gate_version":
                connection.execute(table.insert(), [row._asdict() for row in source.execute(table.select())])
            if "id" in table.c and isinstance(table.c.id.type, sa.Integer) and target.name == "postgresql":
                sequence = sa.func.pg_get_serial_sequence(table.name, "id")
                connection.execute(sa.select(sa.func.setval(sequence, sa.func.max(table.c.id))))
    sample.dispose()
    target.dispose()
    return open_store(url, "url: http://airflow.test")


def test_incidents_keep_their_ids_words_threads_and_waiting_alerts(upgraded):
    with upgraded.read() as tx:
        states = {state.incident.dag_id: state for state in incidents.open_or_ended_since(tx, NOW)}
        broken = states["broken"]
        events = [event.type for event in incident_events.of(tx, states["mended"].id)]
        (waiting,) = outbox.next_in_line(tx, "team")
        threads = outbox.find_references(tx, "team", [state.id for state in states.values()])
        (silence,) = silences.active(tx, NOW)

    assert {name for name, state in states.items() if state.is_open} == {
        "broken",
        "muted",
        "retried",
        "unsent",
    }
    assert (broken.id, broken.incident.summary) == ("ab3eed791c1b", "broken failed in task load.")
    assert (list(broken.notified), broken.page, states["muted"].notified) == (["team"], 0, {})
    assert events == ["opened", "ended"]
    assert (waiting.notice.incident.id, waiting.notice.incident.run_id) == (states["unsent"].id, "first")
    assert (list(threads.values()), silence.pattern) == (["1799802060.000100"], "muted")


def test_the_watch_and_every_page_of_the_board_work_on_the_upgraded_store(upgraded, url, scene, tmp_path):
    use_file(scene, tmp_path / "discarded.db")
    play_morning(scene)
    scene.environ["SLA_GATE_DATABASE_URL"] = url
    scene.rules(RULES.replace("'*'", "'*', allow_rerun: true"))
    scene.messages.clear()
    scene.until("01:12")
    assert [(one.notice.incident.dag_id, one.event) for one in scene.messages] == [("unsent", "opened")]

    broken = "/incidents/ab3eed791c1b"
    with client_of(scene) as board:
        for address, text in {
            "/": "Failed in task load",
            broken: "broken failed in task load",
            f"{broken}/rerun": "Rerun 1 task of broken?",
            f"{broken}/resolve": "Resolve this incident?",
            "/dags/nightly": "Median duration",
            "/report": "nightly",
            "/report?by=owner&since=1d": "nightly",
            "/api/incidents": "ab3eed791c1b",
            "/metrics": 'sla_gate_dag_last_success_timestamp_seconds{dag_id="nightly"}',
            "/healthz": "ok",
        }.items():
            page = board.get(address)
            assert (page.status_code, text in page.text) == (200, True), address
        for action, text in {
            "acknowledge": "is on it",
            "snooze": "Snoozed for 1 h",
            "rerun": "started a rerun",
            "resolve": "resolved by",
        }.items():
            assert text in words(board.post(f"{broken}/{action}")), action
