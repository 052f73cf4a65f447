import random
from threading import Barrier

import httpx
import pytest

from sla_gate.airflow import Unreachable
from sla_gate.model import RunState
from sla_gate_tests.airflow.stubs import editing, through
from sla_gate_tests.fake_airflow import FakeAirflow


def add_runs(fake, count, state="success"):
    for number in range(count):
        fake.add_run("orders", f"r{number}", state)


def add_tiles(fake, states):
    fake.add_run("orders", "r", "success")
    for index, state in enumerate(states):
        fake.set_task("orders", "r", "render", state, index)


@pytest.mark.parametrize(
    ("ask", "rows", "complete", "requests"),
    [
        ({}, 250, True, 3),
        ({"limit": 0}, 0, False, 1),
        ({"limit": 100}, 100, False, 1),
        ({"limit": 130}, 130, False, 2),
        ({"limit": 999}, 250, True, 3),
        ({"offset": 200, "limit": 100}, 50, True, 1),
        ({"offset": 50}, 200, True, 2),
        ({"offset": 999}, 0, True, 1),
    ],
)
def test_a_listing_asks_only_for_the_pages_it_needs(fake, airflow, ask, rows, complete, requests):
    add_runs(fake, 250)
    listing = airflow.runs(**ask)
    newest = 249 - ask.get("offset", 0)
    assert [run.run_id for run in listing.items] == [f"r{newest - n}" for n in range(rows)]
    assert (listing.total, listing.complete, len(fake.requests)) == (250, complete, requests)


def test_a_server_with_smaller_pages_is_read_whole(fake, airflow):
    fake.page_cap = 30
    add_runs(fake, 250)
    assert len(airflow.runs().items) == 250


def test_later_pages_are_asked_for_together(fake):
    add_runs(fake, 500)
    all_four = Barrier(4, timeout=10)

    def meet(request):
        if request.url.params.get("offset", "0") != "0":
            all_four.wait()
        return fake.handle(request)

    assert through(fake, meet).runs().complete


def test_a_failing_first_page_raises_and_a_failing_later_one_ends_the_listing(fake):
    add_runs(fake, 2000)
    airflow = through(
        fake, lambda r: httpx.Response(502) if r.url.params.get("offset") == "100" else fake.handle(r)
    )
    listing = airflow.runs()
    assert (len(listing.items), listing.complete) == (100, False)
    assert len(fake.requests) < 10
    with pytest.raises(Unreachable):
        airflow.runs(offset=100)


@pytest.mark.parametrize("change", ["joins", "leaves"])
def test_a_list_that_shifts_between_pages_is_incomplete_and_has_no_row_twice(fake, change):
    add_runs(fake, 150, "running")

    def shift(request):
        if request.url.params.get("offset") == "100":
            if change == "joins":
                fake.add_run("orders", "new", "running")
            else:
                fake.update_run("orders", "r149", "success")
        return fake.handle(request)

    listing = through(fake, shift).runs(states=[RunState.RUNNING])
    assert not listing.complete
    assert len(set(listing.items)) == len(listing.items)


@pytest.mark.parametrize(
    "fault", [{"state": "levitating"}, {"start_date": "soon"}, {"dag_run_id": None}, {"dag_id": ["a"]}, None]
)
def test_a_malformed_row_is_skipped_and_the_listing_says_so(fake, fault):
    def spoil(rows):
        rows[1] = fault and rows[1] | fault

    add_runs(fake, 3)
    listing = editing(fake, "dag_runs", spoil).runs()
    assert ([run.run_id for run in listing.items], listing.complete) == (["r2", "r0"], False)


def test_a_failed_task_that_is_on_no_page_is_found(fake, airflow):
    add_tiles(fake, ["success"] * 7 + ["failed"] + ["success"] * 252)
    fake.unstable_paging = True
    listing = airflow.tasks("orders", "r")
    assert sorted(task.map_index for task in listing.items) == list(range(260))
    assert [task.label for task in listing.items if task.failed] == ["render[7]"]
    assert (listing.complete, len(fake.requests)) == (True, {2: 5, 3: 4}[fake.major])


def test_airflow_2s_pages_in_random_order_are_made_whole_by_one_long_page():
    fake = FakeAirflow(2)
    add_tiles(fake, ["success"] * 620)
    shuffler = random.Random(1)

    def shuffle(request):
        with fake.lock:
            response = fake.handle(request)
            shuffler.shuffle(fake.last_selection[1])
        return response

    listing = through(fake, shuffle).tasks("orders", "r")
    assert (len(listing.items), listing.complete) == (620, True)
    assert len([path for _, path in fake.requests if path.endswith("taskInstances")]) == 7 + 1


def test_gaps_that_no_request_fills_leave_the_listing_incomplete(fake, airflow):
    add_tiles(fake, ["success"] * 260)
    fake.unstable_paging = True
    listing = airflow.tasks("orders", "r")
    assert (len(listing.items), listing.total, listing.complete) == (259, 260, False)


def test_one_page_of_tasks_is_one_request_however_many_there_are(fake, airflow):
    add_tiles(fake, ["success"] * 260)
    assert not airflow.tasks(limit=100).complete
    assert len(fake.requests) == 1


def test_the_list_of_changed_runs_holds_what_changed_and_what_airflow_touches_while_it_runs(
    fake, airflow, clock
):
    for state in "queued", "running", "success":
        fake.add_run("orders", state, state)
    fake.add_run("orders", "ends", "running")
    fake.set_task("orders", "running", "load", "running")
    clock.advance(seconds=5)
    fake.update_run("orders", "ends", "failed")
    fake.heartbeat()
    assert [run.run_id for run in airflow.runs(updated_since=clock()).items] == ["ends", "running"]
    assert airflow.tasks(updated_since=clock()).total == {2: 0, 3: 1}[fake.major]
