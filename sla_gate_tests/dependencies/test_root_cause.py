"""One failure upstream is one page, and only what really waits for it is folded into it."""

import pytest

from sla_gate.store import silences
from sla_gate_tests.dependencies.pipeline import DAY, HOUR, LINKS, MINUTE, ORDERS, RATES
from sla_gate_tests.gate.logs import ERROR

FINANCE = "notify: [finance, finance_pager]"
FRESH = f"{{match: 'report*', fresh_within: 25h, {FINANCE}}}"
PAGE = "02:10 data ingest failed"


def rule(link, limit="deadline: '09:00'"):
    return f"{{match: report, {limit}, {FINANCE}{', depends_on: [ingest]' * (link == 'depends_on')}}}"


@pytest.mark.parametrize("link", LINKS)
def test_the_first_page_says_what_is_at_risk_and_the_deadline_still_reaches_its_team(chain, link):
    chain.add("report", link)
    chain.rules(rule(link))
    chain.begin()
    chain.at("02:10", chain.fail)
    chain.until("09:10")

    assert chain.sent == [
        PAGE,
        "02:10 finance ingest failed blocked",
        "09:10 finance report late",
        "09:10 finance_pager report late",
    ]
    assert chain.text(0).startswith(
        f"ingest failed in task pull: {ERROR}. This puts report's 09:00 deadline at risk (team finance).\n"
    )
    assert "Fix by: Wed 13 Jan 07:30 UTC" in chain.text(0)
    assert chain.text(1).startswith("report is blocked by ingest.")
    assert f"Root cause: ingest failed in task pull: {ERROR}." in chain.text(2)
    assert "ingest (owner ana)" in chain.text(2)
    assert not [m for m in chain.scene.messages if m.event == "ended"]


@pytest.mark.parametrize("link", LINKS[:2])
def test_a_chain_that_catches_up_after_the_fix_pages_nobody_else(chain3, link):
    chain3.add("report", link)
    chain3.rules(rule(link, "deadline: '09:00', fresh_within: 25h"))
    chain3.begin()
    chain3.at("02:10", chain3.fail)
    chain3.until("04:50")
    chain3.at("05:00", chain3.rerun)
    chain3.at("05:30", chain3.succeed)
    chain3.at("05:31", chain3.release, "report")
    chain3.until("06:30")
    chain3.at("06:31", chain3.succeed, "report")
    chain3.until("09:10")

    assert chain3.sent == [PAGE, "02:10 finance ingest failed blocked"]
    assert chain3.scene.incidents == []


def test_a_dag_that_does_not_follow_its_repaired_upstream_gets_its_own_page(chain3):
    chain3.add("report", "asset")
    chain3.rules(FRESH)
    chain3.begin()
    chain3.at("02:10", chain3.fail)
    chain3.until("04:50")
    chain3.at("05:00", chain3.rerun)
    chain3.at("05:30", chain3.succeed)
    chain3.until("05:40")

    assert chain3.sent[2:] == ["05:40 finance report stale", "05:40 finance_pager report stale"]


def test_the_root_is_found_through_an_asset_a_trigger_and_an_unwatched_dag(chain):
    chain.add("clean", "asset")
    chain.add("report", "trigger", "clean", ready=3.6 * HOUR)
    chain.rules(f"{{match: report, deadline: '09:00', fresh_within: 25h, {FINANCE}}}")
    chain.begin()
    chain.at("02:10", chain.fail)
    chain.until("06:00")

    assert chain.sent == [PAGE, "02:10 finance ingest failed blocked"]
    assert "Fix by: Wed 13 Jan 06:30 UTC" in chain.text(0)
    root, *effects = sorted(chain.scene.incidents, key=lambda one: one.dag_id)
    assert {(one.kind, one.caused_by, one.finding.upstream.via) for one in effects} == {
        ("will_be_late", root.id, ("clean",)),
        ("stale", root.id, ("clean",)),
    }


def test_fifty_dags_behind_one_failure_are_one_page(chain3):
    for index in range(50):
        upstream = f"report{index - 1}" if index >= 40 else "ingest"
        chain3.add(f"report{index}", "asset" if index % 10 or index == 40 else "sensor", upstream)
    chain3.rules(FRESH)
    chain3.begin()
    chain3.at("02:10", chain3.fail)
    chain3.until("05:00")

    assert chain3.sent == [PAGE, "05:00 finance ingest failed blocked"]
    assert sum(one.inhibited for one in chain3.scene.incidents) == 50


def test_a_sensor_that_fails_with_its_upstream_is_no_page(chain):
    chain.add("report", "sensor")
    chain.rules(FRESH)
    chain.begin()
    chain.at("02:10", lambda: (chain.fail(), chain.fail("report", "wait")))

    assert chain.sent == [PAGE, "02:10 finance ingest failed blocked"]


def test_a_sensor_that_sees_the_failure_before_the_watch_does_is_no_page(chain):
    chain.add("report", "sensor")
    chain.airflow.update_dag("ingest", graph={"pull": ()})
    chain.rules(FRESH)
    chain.begin()
    chain.airflow.set_task("ingest", "today", "load", "failed")
    chain.airflow.set_task("ingest", "today", "pull", "running")
    chain.airflow.add_sensor("report", "wait", "ingest", task_ids=["load"])
    chain.scene.now += MINUTE / 6
    chain.fail("report", "wait")
    chain.poll()

    assert chain.sent == ["02:00 data ingest failed", "02:00 finance ingest failed blocked"]


def test_a_sensor_that_fails_while_its_upstream_is_healthy_is_its_own_page(chain3):
    chain3.add("report", "sensor")
    chain3.rules(FRESH)
    chain3.begin()
    chain3.at("02:10", chain3.fail, "report", "wait")

    assert chain3.sent == ["02:10 finance report failed", "02:10 finance_pager report failed"]


def test_a_sensor_that_stays_failed_after_the_root_has_recovered_is_sent(chain3):
    chain3.add("report", "sensor")
    chain3.rules(rule("sensor", "sla: 9h"))
    chain3.begin()
    chain3.at("02:10", lambda: (chain3.fail(), chain3.fail("report", "wait")))
    chain3.at("02:20", chain3.rerun)
    chain3.at("02:50", chain3.succeed)
    chain3.until("03:00")

    assert chain3.sent[2:] == ["03:00 finance report failed", "03:00 finance_pager report failed"]
    assert "Waits for" not in chain3.text(2)


def test_a_run_that_times_out_in_its_sensor_is_no_page(chain):
    chain.add("report", "sensor")
    chain.rules(FRESH)
    chain.begin()
    chain.at("02:10", chain.fail)
    chain.airflow.set_task("report", "today", "wait", "skipped")
    chain.at("03:00", chain.airflow.update_run, "report", "today", "failed")

    assert [line[6:] for line in chain.sent] == ["data ingest failed", "finance ingest failed blocked"]


def test_a_parent_that_waits_for_its_failed_child_is_the_effect(chain):
    chain.add("report", "trigger")
    chain.rules(FRESH)
    chain.begin()
    chain.at("02:05", chain.release, "report")
    chain.airflow.set_task("ingest", "today", "pull", "success")
    chain.airflow.set_task("ingest", "today", "start", "running", triggered_run="today")
    chain.at("02:10", lambda: (chain.fail("report"), chain.fail("ingest", "start")))

    assert sorted(chain.sent) == [
        "02:10 data report failed blocked",
        "02:10 finance report failed",
        "02:10 finance_pager report failed",
    ]


def test_a_triggered_run_is_owed_though_its_dag_has_a_schedule(chain):
    chain.add("report", "sensor")
    chain.airflow.add_trigger("ingest", "start", "report")
    chain.rules(FRESH)
    chain.scene.begin("01:00")
    chain.until("01:10")
    chain.scene.fail("report", "extra", run_type="triggered")
    chain.poll()

    assert [message.severity for message in chain.scene.alerts] == ["critical"] * 2


@pytest.mark.parametrize("link", LINKS)
def test_an_unrelated_failure_downstream_is_its_own_page(chain, link):
    chain.add("report", link)
    chain.rules(rule(link, "sla: 9h"))
    chain.begin()
    chain.at("02:05", chain.release, "report")
    chain.at("02:10", chain.fail)
    chain.at("02:20", chain.fail, "report")

    assert chain.sent == [PAGE, "02:20 finance report failed", "02:20 finance_pager report failed"]
    assert "Root cause" not in chain.text(1)


def test_a_sensor_that_waits_for_another_run_is_not_explained_by_this_failure(chain):
    chain.add("report", "sensor")
    chain.rules(rule("sensor", "finish_within: 2h"))
    chain.airflow.update_dag("report", next_due=chain.midnight + 2 * HOUR + MINUTE)
    chain.begin()
    chain.at("02:01", chain.start_scheduled, "report", chain.midnight - 30 * DAY)
    chain.at("02:10", chain.fail)
    chain.until("04:01")

    assert chain.sent[-2:] == ["04:01 finance report late", "04:01 finance_pager report late"]
    assert not [line for line in chain.sent if "blocked" in line]


@pytest.mark.parametrize("link", ["asset", "sensor"])
def test_a_failure_after_the_awaited_task_blocks_nothing(chain, link):
    chain.add("report", link)
    chain.rules(rule(link, "fresh_within: 25h"))
    chain.begin()
    chain.airflow.set_task("ingest", "today", "pull", "success")
    chain.at("02:10", chain.fail, "ingest", "clean_up")
    chain.until("04:50")

    assert [line[6:] for line in chain.sent[1:]] == ["finance report stale", "finance_pager report stale"]


def test_a_paused_dag_is_not_waiting_for_anything(chain3):
    chain3.add("report", "asset")
    chain3.airflow.update_dag("report", paused=True)
    chain3.rules(FRESH)
    chain3.begin()
    chain3.at("02:10", chain3.fail)
    chain3.until("04:50")

    assert "04:50 finance_pager report stale" in chain3.sent
    assert "report" not in chain3.text(chain3.sent.index(PAGE))


@pytest.mark.parametrize(
    ("operator", "arrived", "is_blocked"),
    [("all", [RATES], True), ("all", [ORDERS], False), ("any", [], False)],
    ids=["AND lacks its asset", "AND has its asset already", "OR has another way"],
)
def test_a_failed_producer_blocks_only_a_condition_that_still_needs_its_asset(
    chain, operator, arrived, is_blocked
):
    chain.add_source("rates", RATES)
    chain.add("report", "asset")
    chain.airflow.schedule_on("report", {operator: [ORDERS, RATES]})
    chain.rules(rule("asset"))
    chain.begin()
    for uri in arrived:
        chain.airflow.update_asset(uri)
    chain.at("02:10", chain.fail)

    assert chain.sent == [PAGE] + ["02:10 finance ingest failed blocked"] * is_blocked


def test_an_alias_leads_to_the_dag_that_updated_it(chain):
    chain.add("report", "asset")
    chain.airflow.schedule_on("report", {"alias": "exports"})
    chain.airflow.update_asset("s3://lake/export", "ingest", "12", "pull", alias="exports")
    chain.rules(rule("asset"))
    chain.begin()
    chain.at("02:10", chain.fail)

    assert chain.sent == [PAGE, "02:10 finance ingest failed blocked"]


def test_an_alias_that_is_first_updated_under_the_watch_leads_there_too(chain):
    chain.add("other", "asset")  # the lists are read again only while DAGs run
    chain.add("report", "asset")
    chain.airflow.schedule_on("report", {"alias": "exports"})
    chain.rules(rule("asset"))
    chain.begin()
    chain.airflow.update_asset("s3://lake/export", "ingest", "12", "pull", alias="exports")
    chain.at("02:01", chain.release, "other")
    chain.until("02:15", 5 * MINUTE)
    chain.at("02:20", chain.fail)

    assert chain.sent == ["02:20 data ingest failed", "02:20 finance ingest failed blocked"]


def test_a_run_that_cannot_be_created_behind_a_waiting_one_is_an_effect(chain3):
    chain3.add("report", "sensor")
    chain3.airflow.update_dag("report", max_active_runs=1)
    chain3.rules(rule("sensor", "sla: 9h"))
    chain3.begin()
    chain3.airflow.update_dag("report", schedule="0 * * * *", next_due=chain3.midnight + 3 * HOUR)
    chain3.at("02:10", chain3.fail)
    chain3.until("07:00")

    assert [(one.kind, one.inhibited) for one in chain3.scene.incidents if one.dag_id == "report"] == [
        ("missed", True)
    ]


@pytest.mark.parametrize("root", ["unwatched", "silenced", "a warning"])
def test_a_root_that_pages_nobody_loses_no_critical_effect(chain3, root):
    chain3.add("report", "asset")
    chain3.add("report_copy", "asset", "report")
    warning = "{match: ingest, notify: [data], severity: {failed: warning}}"
    chain3.rules(FRESH, **{"unwatched": {"ingest": None}, "a warning": {"ingest": warning}}.get(root, {}))
    if root == "silenced":
        with chain3.scene.store.write() as tx:
            silences.add(tx, "ingest", None, chain3.midnight + DAY, "known", "ana")
    chain3.begin()
    chain3.at("02:10", chain3.fail)
    chain3.until("04:50")

    [page] = [index for index, line in enumerate(chain3.sent) if "finance_pager" in line]
    assert chain3.sent[page] == "04:50 finance_pager report stale"
    assert "Waits for: ingest (owner ana), which failed in task pull" in chain3.text(page)
    assert ERROR in chain3.text(page)


def test_a_cycle_is_one_page(chain3):
    chain3.add("report_a", "asset", "report_b")
    chain3.add("report_b", "asset", "report_a")
    chain3.rules(FRESH, ingest=None)
    chain3.begin()
    chain3.until("06:00")

    assert [line.split()[1] for line in chain3.sent] == ["finance", "finance_pager"]


def test_a_restart_at_every_poll_changes_nothing(chain):
    chain.add("report", "sensor")
    chain.rules(rule("sensor", "deadline: '09:00', sla: 2h"))
    chain.scene.keeps_caches = False
    chain.begin()
    chain.at("02:10", chain.fail)
    chain.until("05:00")

    assert chain.sent == [PAGE, "02:10 finance ingest failed blocked"]


def test_a_new_store_inhibits_the_effects_that_it_finds(chain):
    chain.add("report", "asset")
    chain.rules(FRESH)
    chain.scene.now += 2 * HOUR
    chain.start_scheduled("ingest")
    chain.fail()
    chain.scene.begin("06:00")
    chain.poll()

    assert chain.sent == ["06:00 data ingest failed", "06:00 finance ingest failed blocked"]
