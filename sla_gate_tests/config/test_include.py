from datetime import timedelta
from pathlib import Path

import pytest

from sla_gate.config import SettingsSource, load_settings
from sla_gate.config.loader.files import MAX_BYTES, MAX_FILES
from sla_gate.errors import UsageError
from sla_gate.model import Dag

MAIN, FINANCE, SALES = "sla-gate.yaml", "teams/finance.yaml", "teams/sales.yaml"
ENVIRON = {"SLA_GATE_HOME": "home"}


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def team(name, sla="1h"):
    return f"channels:\n  {name}: {{type: log}}\ndags:\n- {{match: {name}_etl, sla: {sla}, notify: {name}}}\n"


def restart():
    return SettingsSource(environ=ENVIRON).load()


def hours(settings, name):
    rule = settings.rules.for_dag(Dag(f"{name}_etl"))
    return rule and rule.sla / timedelta(hours=1)


def strict_error():
    with pytest.raises(UsageError) as caught:
        load_settings(environ=ENVIRON)
    return str(caught.value).replace(f"{Path.cwd()}/", "")


@pytest.fixture(autouse=True)
def _two_teams(_empty_folder):
    write(
        MAIN,
        "include: [teams/*.yaml]\nchannels: {platform: {type: log}}\ndags: [{match: own_etl, sla: 1h}]\n",
    )
    write(FINANCE, team("finance"))
    write(SALES, team("sales"))
    restart()


def test_teams_bring_rules_channels_and_calendars_that_all_can_use():
    write(FINANCE, team("finance") + "calendars: {close: {at: '09:00'}}")
    write(SALES, "dags:\n- {match: sales_etl, deadline: close, notify: [finance, platform]}")
    rules, dag = restart().rules, Dag("sales_etl")
    assert rules.for_dag(dag).notify == ("finance", "platform")
    assert str(rules.for_dag(dag).deadlines[0].calendar) == "09:00 UTC"
    assert rules.key_origins(dag)["deadline"] == ["teams/sales.yaml, line 2"]


@pytest.mark.parametrize(
    ("broken", "reason"),
    [
        (team("finance", sla="soon"), "finance.yaml, line 4: dags.sla"),
        ("dags: [", "finance.yaml, line"),
        ("", "finance.yaml is empty"),
        ("# dags: []\n", "finance.yaml is empty"),
        (team("finance") + "include: [../sla-gate.yaml]", "line 5: include: only the main file"),
        (team("finance") + "airflow: {url: 'https://example.com'}", "line 5: airflow: only the main file"),
        (team("finance") + "#" * MAX_BYTES, "over the limit"),
    ],
    ids=range(7),
)
def test_a_broken_file_keeps_its_last_good_version_and_holds_up_no_other(broken, reason):
    write(FINANCE, broken)
    write(SALES, team("sales", sla="2h"))
    for settings in restart(), restart():
        (problem,) = settings.problems
        assert (problem.file.name, problem.channels) == ("finance.yaml", ("finance",))
        assert reason in problem.message
        assert (hours(settings, "finance"), hours(settings, "sales")) == (1, 2)

    write(FINANCE, team("finance", sla="3h"))
    assert (hours(restart(), "finance"), restart().problems) == (3, ())


def test_a_new_file_that_is_broken_is_left_out():
    write("teams/ads.yaml", team("ads", sla="soon"))
    settings = restart()
    assert (hours(settings, "ads"), hours(settings, "sales")) == (None, 1)
    assert [each.message.endswith("Its rules are not in force.") for each in settings.problems] == [True]


@pytest.mark.parametrize("text", ["dags: [{match: own_etl, sla: soon}]", "", None])
def test_a_main_file_that_is_broken_blank_or_gone_keeps_its_rules_and_its_teams(text):
    Path(MAIN).unlink() if text is None else write(MAIN, text)
    write(SALES, team("sales", sla="2h"))
    settings = restart()
    assert (hours(settings, "own"), hours(settings, "sales")) == (1, 2)
    assert [(each.file.name, each.channels) for each in settings.problems] == [(MAIN, ())]


def test_a_broken_main_file_with_no_good_version_is_an_error():
    write("other.yaml", "dags: [{match: a, sla: soon}]")
    with pytest.raises(UsageError, match="line 1"):
        SettingsSource("other.yaml", ENVIRON).load()


def test_rules_can_be_removed_on_purpose():
    write(FINANCE, "dags: []")
    Path(SALES).unlink()
    settings = restart()
    assert (hours(settings, "finance"), hours(settings, "sales"), settings.problems) == (None, None, ())

    write(MAIN, "dags: []")
    assert (restart().rules.watching, restart().problems) == (False, ())


def test_a_folder_that_is_away_keeps_its_rules():
    Path("teams").rename("elsewhere")
    settings = restart()
    assert (hours(settings, "finance"), hours(settings, "sales")) == (1, 1)
    assert "Cannot read the folder" in settings.problems[0].message


@pytest.mark.parametrize(
    "clashing",
    [
        team("finance", sla="2h").replace("finance: {", "sales: {type: log}\n  finance: {"),
        team("finance") + "- {match: sales_etl, sla: 2h}",
    ],
    ids=["channel", "rule"],
)
def test_a_clash_names_both_files_and_holds_back_the_one_that_changed(clashing):
    write(FINANCE, clashing)
    assert (f"{FINANCE}, line" in strict_error(), f"{SALES}, line" in strict_error()) == (True, True)
    settings = restart()
    (problem,) = settings.problems
    assert (problem.file.name, FINANCE in problem.message, SALES in problem.message) == (
        "finance.yaml",
        True,
        True,
    )
    assert (hours(settings, "finance"), hours(settings, "sales")) == (1, 1)


@pytest.mark.parametrize("text", ["dags: []", None])
def test_a_channel_that_another_file_uses_cannot_be_taken_away(text):
    write(SALES, "dags: [{match: sales_etl, sla: 1h, notify: finance}]")
    restart()
    Path(FINANCE).unlink() if text is None else write(FINANCE, text)
    settings = restart()
    assert (hours(settings, "sales"), "finance" in settings.channels) == (1, True)
    assert [each.file.name for each in settings.problems] == ["finance.yaml"]


def test_each_file_is_read_once_however_it_is_reached():
    write(MAIN, "include: ['**/*.yaml', teams/sales.yaml, sla-gate.yaml]")
    Path("teams/again.yaml").symlink_to("finance.yaml")
    Path("teams/loop").symlink_to("..")
    write("teams/.#sales.yaml", "an editor's lock")
    settings = load_settings(environ=ENVIRON)
    assert (len(settings.included), len(settings.rules.rules)) == (2, 2)


def test_too_many_files_are_refused_and_those_in_force_stay():
    for number in range(MAX_FILES):
        write(f"teams/{number}.yaml", "dags: []")
    assert "over the limit of 200 included files" in strict_error()
    assert hours(restart(), "sales") == 1


def test_the_copy_is_private_and_holds_no_variable():
    write(SALES, "channels: {sales: {type: webhook, url: {env: HOOK}}}")
    SettingsSource(environ=ENVIRON | {"HOOK": "https://example.com/s3cret"}).load()
    (copy,) = Path("home/last-good-rules").iterdir()
    assert ("HOOK" in copy.read_text(), "s3cret" in copy.read_text()) == (True, False)
    assert copy.stat().st_mode & 0o077 == 0
