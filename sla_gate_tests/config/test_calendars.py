from datetime import time, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sla_gate.config import Calendar
from sla_gate_tests.config.times import utc

MINUTE = timedelta(minutes=1)


def test_an_instant_is_at_or_before_itself_and_not_after_itself():
    calendar, instant = Calendar(at="07:00", timezone="America/Toronto"), utc("2027-01-13 12:00")
    assert calendar.at_or_before(instant) == instant
    assert calendar.after(instant) == utc("2027-01-14 12:00")
    assert calendar.after(instant - timedelta(microseconds=1)) == instant


def test_a_skipped_clock_time_moves_to_the_next_valid_instant():
    calendar = Calendar(at="02:30", timezone="Europe/Berlin")
    assert calendar.after(utc("2027-03-27 12:00")) == utc("2027-03-28 01:00")


def test_a_repeated_clock_time_counts_the_first_time_only():
    calendar = Calendar(at="02:30", timezone="Europe/Berlin")
    assert calendar.after(utc("2026-10-24 12:00")) == utc("2026-10-25 00:30")
    assert calendar.after(utc("2026-10-25 00:30")) == utc("2026-10-26 01:30")
    assert calendar.at_or_before(utc("2026-10-25 01:10")) == utc("2026-10-25 00:30")


def test_other_days_and_excepted_local_dates_are_skipped():
    calendar = Calendar(at="06:30", days="mon-fri", timezone="Asia/Tokyo", **{"except": "2027-12-24"})
    thursday, monday = utc("2027-12-22 21:30"), utc("2027-12-26 21:30")
    assert calendar.after(thursday) == monday
    assert calendar.at_or_before(monday - MINUTE) == thursday


def test_a_preset_is_a_cron_line():
    assert Calendar(cron="@daily", timezone="UTC") == Calendar(cron="0 0 * * *", timezone="UTC")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("6:30", time(6, 30)), ("06:30:00", time(6, 30)), ("6:30 PM", time(18, 30)), ("12am", time(0))],
)
def test_clock_times_are_read_as_people_type_them(typed, meant):
    assert Calendar(at=typed).at == meant


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Mon-Fri", "mon tue wed thu fri"),
        ("Monday to Wednesday", "mon tue wed"),
        ("fri - mon", "mon fri sat sun"),
        ("tues, thurs", "tue thu"),
        (["sun", "Mon-Tue"], "mon tue sun"),
        ("weekends", "sat sun"),
    ],
)
def test_days_are_read_as_people_type_them(typed, meant):
    assert Calendar(at="06:30", days=typed).days == tuple(meant.split())


def test_a_zone_may_be_typed_in_any_case():
    assert Calendar(at="06:30", timezone="america/new york").zone == ZoneInfo("America/New_York")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"cron": "0 0 30 2 *"}, "bad day-of-month"),
        ({"cron": "0 0 */31 2 MON#5"}, "never fires"),
        ({"cron": "61 * * * *"}, "bad minute"),
        ({"cron": "0 0 6 * * *"}, "five fields"),
        ({"cron": "@dayly"}, "did you mean '@daily'"),
        ({"cron": "@daily", "days": "mon"}, "'days' goes with 'at'"),
        ({"cron": "@daily", "at": "06:30"}, "either 'at' or 'cron'"),
        ({}, "either 'at' or 'cron'"),
        ({"at": "24:00"}, "00:00 to 23:59"),
        ({"at": "6"}, "not a time of day"),
        ({"at": "06:30", "days": []}, "names no day"),
        ({"at": "06:30", "days": "mon-fry"}, "did you mean 'fri'"),
        ({"at": "06:30", "except": "01/02/2027"}, "year-month-day"),
        ({"at": "06:30", "timezone": "Berlin"}, "did you mean 'Europe/Berlin'"),
        ({"at": "06:30", "timezone": "EST"}, "name a place"),
        ({"at": "06:30", "timezone": "GMT+1"}, "name a place"),
    ],
)
def test_a_bad_calendar_is_refused_with_its_cause(keys, cause):
    with pytest.raises(ValueError, match=cause):
        Calendar(**keys)


# Changes of an hour, of half an hour, at midnight, and of a whole day.
CLOCK_CHANGES = [
    ("Europe/Berlin", utc("2027-03-28 01:00")),
    ("Europe/Berlin", utc("2026-10-25 01:00")),
    ("America/New_York", utc("2026-11-01 06:00")),
    ("Australia/Lord_Howe", utc("2025-10-04 15:30")),
    ("Australia/Lord_Howe", utc("2025-04-05 15:00")),
    ("America/Santiago", utc("2025-09-07 04:00")),
    ("America/Santiago", utc("2025-04-06 03:00")),
    ("Pacific/Apia", utc("2011-12-30 10:00")),
]


def instants_by_watching_the_clock(zone, hours, minutes, start, end):
    """Each minute at which the clock first reaches or passes a wanted time."""
    furthest = start.astimezone(zone).replace(tzinfo=None)
    for step in range((end - start) // MINUTE):
        now = start + step * MINUTE
        shown = now.astimezone(zone).replace(tzinfo=None)
        while furthest < shown:
            furthest += MINUTE
            if furthest.hour in hours and furthest.minute in minutes:
                yield now


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(
    change=st.sampled_from(CLOCK_CHANGES),
    hours=st.sets(st.sampled_from([0, 1, 2, 3, 23]), min_size=1) | st.just(range(24)),
    minutes=st.sets(st.sampled_from([0, 15, 30, 45, 59]), min_size=1) | st.just(range(60)),
    offsets=st.lists(st.timedeltas(timedelta(hours=-2), timedelta(hours=2)), max_size=5),
)
def test_around_a_clock_change_both_directions_agree_with_watching_the_clock(change, hours, minutes, offsets):
    zone, changed_at = change
    fields = ["*" if isinstance(each, range) else ",".join(map(str, each)) for each in (minutes, hours)]
    calendar = Calendar(cron=" ".join([*fields, "* * *"]), timezone=zone)
    span = timedelta(hours=28)
    seen = [
        *instants_by_watching_the_clock(calendar.zone, hours, minutes, changed_at - span, changed_at + span)
    ]

    for offset in [*offsets, *(quarter * 15 * MINUTE for quarter in range(-5, 6))]:
        moment = changed_at + offset
        assert calendar.after(moment) == min(instant for instant in seen if instant > moment)
        assert calendar.at_or_before(moment) == max(instant for instant in seen if instant <= moment)
