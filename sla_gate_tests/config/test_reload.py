from contextlib import closing
from pathlib import Path

import pytest

from sla_gate import reload
from sla_gate.airflow import AirflowError


@pytest.fixture
def start(served, monkeypatch):
    monkeypatch.setattr(reload, "_QUIET_SECONDS", 0)
    return lambda: closing(reload.ReloadingServices())


def test_a_file_created_after_the_start_is_used_and_so_is_a_new_included_one(start, served):
    with start() as host:
        assert not host.shared().settings.rules.watching
        Path("teams").mkdir()
        served.rules("include: teams/*.yaml\ndags: [{match: a}]")
        assert host.shared().settings.rules.named() == ("a",)
        Path("teams/b.yaml").write_text("dags: [{match: b}]")
        assert host.shared().settings.rules.named() == ("a", "b")
        assert host.shared() is host.shared()


def test_a_blank_file_keeps_the_rules_and_the_connections_and_is_a_problem(start, served):
    served.rules("dags: [{match: a}]")
    with start() as host:
        before = host.shared()
        served.rules("")
        after = host.shared()
        assert (after.settings.rules.named(), len(after.settings.problems)) == (("a",), 1)
        assert after.airflow is before.airflow

        served.rules("dags: []")
        assert (host.shared().settings.rules.watching, host.settings.problems) == (False, ())


@pytest.mark.parametrize("copied_by_dagster", [False, True])
def test_a_password_changed_in_the_env_file_is_used(start, served, monkeypatch, copied_by_dagster):
    Path(".env").write_text(f"AIRFLOW_PASSWORD={served.airflow.password}")
    if not copied_by_dagster:
        monkeypatch.delenv("AIRFLOW_PASSWORD")
    served.airflow.add_dag("etl")
    with start() as host:
        assert host.shared().airflow.dag("etl")
        served.airflow.passwords[served.airflow.username] = "rotated"
        served.airflow.expire_tokens()
        with pytest.raises(AirflowError):
            host.shared().airflow.dag("etl")

        Path(".env").write_text("AIRFLOW_PASSWORD=rotated")
        assert host.shared().airflow.dag("etl")


@pytest.mark.parametrize(
    "broken",
    [None, "", 'SLACK_WEBHOOK_URL="https://chat.test/1', "A=1\nSLACK_WEBHOOK_URL: https://chat.test/1"],
)
def test_a_broken_env_file_does_not_send_the_alerts_to_the_log(start, monkeypatch, broken):
    monkeypatch.delenv("SLACK_WEBHOOK_URL")
    file, good = Path(".env"), "source other.sh\nSLACK_WEBHOOK_URL=https://chat.test/1"
    file.write_text(good)
    with start() as host:
        file.unlink() if broken is None else file.write_text(broken)
        settings = host.shared().settings
        (problem,) = settings.problems
        assert (list(settings.channels), problem.message[:4], "chat.test" in problem.message) == (
            ["slack"],
            ".env",
            False,
        )

        file.write_text(good)
        assert host.shared().settings.problems == ()
