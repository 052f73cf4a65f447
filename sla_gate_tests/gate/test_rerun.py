from datetime import timedelta

import pytest

from sla_gate.airflow import Airflow
from sla_gate.gate.rerun import rerun
from sla_gate.status import read_incident

MINUTE = timedelta(minutes=1)


class Killed(BaseException):
    pass


def alerted_failure(scene):
    """A failed run with a mapped task, of which one index failed. Gives the incident's id."""
    scene.airflow.add_dag("etl")
    scene.poll()
    scene.airflow.add_run("etl", "run", "running")
    scene.airflow.set_task("etl", "run", "load", "success", 0)
    fail_again(scene)
    scene.until(scene.now + MINUTE)
    return scene.incidents[0].id


def fail_again(scene):
    scene.now += timedelta(seconds=1)
    scene.airflow.update_run("etl", "run", "running")
    scene.airflow.set_task("etl", "run", "load", "failed", 1)
    scene.airflow.set_task("etl", "run", "publish", "upstream_failed")
    scene.airflow.update_run("etl", "run", "failed")


def succeed(scene):
    scene.airflow.update_run("etl", "run", "running")
    scene.airflow.set_task("etl", "run", "load", "success", 1)
    scene.airflow.set_task("etl", "run", "publish", "success")
    scene.airflow.update_run("etl", "run", "success")


def ask(scene, incident_id, actor="ada", **options):
    return rerun(scene.services, incident_id, actor=actor, dry_run=False, **options)


def rerun_actors(scene, incident_id):
    timeline = read_incident(scene.services.settings, scene.store, incident_id, scene.now)
    return [event.actor for event in timeline.events if event.type == "rerun"]


def killed(scene, incident_id, monkeypatch, *, after_the_post):
    clear = Airflow.clear_failed_tasks

    def die(airflow, *run, dry_run):
        if dry_run:
            return clear(airflow, *run, dry_run=True)
        clear(airflow, *run, dry_run=not after_the_post)
        raise Killed

    with monkeypatch.context() as patch:
        patch.setattr(Airflow, "clear_failed_tasks", die)
        with pytest.raises(Killed):
            ask(scene, incident_id)


def test_by_default_it_lists_the_tasks_and_changes_nothing(either):
    incident_id = alerted_failure(either)
    either.sign_in_with(viewer=True)
    result = rerun(either.services, incident_id, actor="ada")

    assert (result.decision, result.tasks) == ("dry_run", ("load[1]", "publish"))
    assert (either.airflow.clears, either.rows("reruns"), rerun_actors(either, incident_id)) == ([], [], [])


@pytest.mark.parametrize(
    ("end", "event", "words"),
    [(succeed, "ended", "has recovered"), (fail_again, "updated", "rerun by ada failed")],
)
def test_one_message_says_how_the_rerun_ended(either, end, event, words):
    incident_id = alerted_failure(either)
    assert ask(either, incident_id).decision == "started"
    either.until(either.now + 2 * MINUTE, restarting=True)
    end(either)
    either.until(either.now + 3 * MINUTE, restarting=True)

    assert [m.event for m in either.messages] == ["opened", event]
    assert words in either.messages[1].text
    assert rerun_actors(either, incident_id) == ["ada"]


def test_the_end_is_reported_also_for_a_dag_that_only_the_gate_checks(scene):
    scene.rules("")
    scene.fail("etl", "run")
    scene.check("etl", run_id="run")
    ask(scene, scene.incidents[0].id)
    scene.now += MINUTE
    scene.airflow.set_task("etl", "run", "load", "success")
    succeed(scene)
    scene.until("00:03")

    assert "the rerun of run by ada succeeded" in scene.messages[-1].text
    assert scene.incidents == []


@pytest.mark.parametrize(
    ("meanwhile", "words"), [(lambda _: None, "queued"), (succeed, "success"), (fail_again, "failed again")]
)
def test_repeating_the_request_says_how_it_stands_and_clears_nothing(scene, meanwhile, words):
    incident_id = alerted_failure(scene)
    ask(scene, incident_id)
    meanwhile(scene)
    again = ask(scene, incident_id, "grace")

    assert (again.decision, words in again.message) == ("already_started", True)
    assert (len(scene.airflow.clears), rerun_actors(scene, incident_id)) == (1, ["ada"])


def test_a_reported_failure_may_be_rerun_by_a_new_request_but_not_by_the_old_button(scene):
    incident_id = alerted_failure(scene)
    ask(scene, incident_id, request_id="first")
    fail_again(scene)
    scene.until(scene.now + MINUTE)

    assert ask(scene, incident_id, request_id="first").decision == "already_started"
    assert ask(scene, incident_id, request_id="second").decision == "started"


def test_reruns_and_retries_share_one_budget(scene):
    incident_id, decisions = alerted_failure(scene), []
    for _ in range(4):
        decisions.append(ask(scene, incident_id).decision)
        fail_again(scene)
        scene.until(scene.now + MINUTE)

    assert decisions == ["started"] * 3 + ["budget_spent"]
    assert scene.check("etl", run_id="run", auto_remediate=True, dry_run=False).retry == "budget_spent"
    scene.now += timedelta(days=1)
    assert ask(scene, incident_id).decision == "started"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda scene: scene.airflow.update_dag("etl", paused=True), "unpause it"),
        (lambda scene: scene.airflow.delete_run("etl", "run"), "deleted"),
        (lambda scene: scene.airflow.clear_run("etl", "run"), "no failed task"),
        (lambda scene: scene.check("etl", run_id="run", auto_remediate=True, dry_run=False), "work twice"),
    ],
)
def test_what_cannot_or_need_not_run_again_is_refused(scene, change, words):
    incident_id = alerted_failure(scene)
    change(scene)
    result = ask(scene, incident_id)

    assert (result.decision, words in result.message) == ("not_rerunnable", True)
    assert scene.airflow.clears == []


def test_a_login_without_the_right_spends_no_budget_and_blocks_nobody(either):
    incident_id = alerted_failure(either)
    either.sign_in_with(viewer=True)
    assert (ask(either, incident_id).decision, either.rows("reruns")) == ("start_failed", [])

    either.sign_in_with()
    assert ask(either, incident_id).decision == "started"


def test_a_lost_reply_makes_one_rerun_even_if_it_has_failed_again_by_then(either):
    incident_id = alerted_failure(either)
    either.airflow.lose_next_reply()
    either.airflow.on_clear = lambda _: fail_again(either)

    assert [ask(either, incident_id).decision for _ in range(2)] == ["started", "already_started"]
    assert len(either.airflow.clears) == 1


def test_a_kill_before_the_post_is_taken_over_once_the_claim_expires(scene, monkeypatch):
    incident_id = alerted_failure(scene)
    killed(scene, incident_id, monkeypatch, after_the_post=False)
    assert ask(scene, incident_id, "grace").decision == "pending"
    scene.now += 10 * MINUTE

    assert ask(scene, incident_id, "grace").decision == "started"
    assert (len(scene.airflow.clears), len(scene.rows("reruns"))) == (1, 1)
    assert rerun_actors(scene, incident_id) == ["grace"]


def test_a_killed_request_that_airflow_carries_out_minutes_later_is_the_only_rerun(scene, monkeypatch):
    incident_id = alerted_failure(scene)
    killed(scene, incident_id, monkeypatch, after_the_post=False)
    scene.until(scene.now + 4 * MINUTE)
    waiting = ask(scene, incident_id)
    assert (waiting.decision, "in 6 min" in waiting.message) == ("pending", True)

    scene.services.airflow.clear_failed_tasks("etl", "run", dry_run=False)
    fail_again(scene)
    assert (ask(scene, incident_id).decision, len(scene.airflow.clears)) == ("already_started", 1)


def test_the_watch_never_finishes_a_killed_request(scene, monkeypatch):
    killed(scene, alerted_failure(scene), monkeypatch, after_the_post=False)
    scene.until(scene.now + 12 * MINUTE)

    assert (scene.airflow.clears, scene.rows("reruns"), len(scene.messages)) == ([], [], 1)


def test_a_kill_after_the_post_still_gives_the_event_and_the_report(scene, monkeypatch):
    incident_id = alerted_failure(scene)
    killed(scene, incident_id, monkeypatch, after_the_post=True)
    fail_again(scene)
    scene.until(scene.now + 3 * MINUTE)

    assert (len(scene.airflow.clears), rerun_actors(scene, incident_id)) == (1, ["ada"])
    assert "rerun by ada failed" in scene.messages[-1].text
