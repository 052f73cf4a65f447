from datetime import date, timedelta

import pytest

from sla_gate.config import Calendar
from sla_gate.model import Dag
from sla_gate_tests.config.times import utc

# Holidays that fall on a weekday. Sources: the list of federal holidays of the US Court of Appeals for the
# Eleventh Circuit; ferien-deutschland.com and the Augsburger Allgemeine; NYSE Group's notice of 2025-12-23.
PUBLISHED = {
    ("US", 2026): "01-01 01-19 02-16 05-25 06-19 07-03 09-07 10-12 11-11 11-26 12-25",
    ("DE-BY", 2026): "01-01 01-06 04-03 04-06 05-01 05-14 05-25 06-04 12-25",
    ("DE-BY", 2027): "01-01 01-06 03-26 03-29 05-06 05-17 05-27 11-01",
    ("NYSE", 2026): "01-01 01-19 02-16 04-03 05-25 06-19 07-03 09-07 11-26 12-25",
    ("NYSE", 2027): "01-01 01-18 02-15 03-26 05-31 06-18 07-05 09-06 11-25 12-24",
    ("NYSE", 2028): "01-17 02-21 04-14 05-29 06-19 07-04 09-04 11-23 12-25",
}


def following(calendar, start, count):
    moments = [utc(start)]
    for _ in range(count):
        moments.append(calendar.after(moments[-1]))
    return moments[1:]


def open_days(name, year):
    days = (date(year, 1, 1) + timedelta(days=number) for number in range(366))
    closed = PUBLISHED[name, year].split()
    return [day for day in days if day.year == year and day.weekday() < 5 and f"{day:%m-%d}" not in closed]


@pytest.mark.parametrize(("name", "year"), PUBLISHED)
def test_business_days_are_those_of_the_published_calendar(name, year):
    calendar, expected = Calendar(at="09:00", days="business", holidays=name), open_days(name, year)
    assert [at.date() for at in following(calendar, f"{year}-01-01", len(expected))] == expected


@pytest.mark.parametrize(("name", "year"), PUBLISHED)
@pytest.mark.parametrize(("business_day", "position"), [(1, 0), (3, 2), (-1, -1), (-2, -2)])
def test_the_nth_business_day_of_each_month(name, year, business_day, position):
    calendar = Calendar(at="09:00", business_day=business_day, holidays=name)
    expected = [
        [day for day in open_days(name, year) if day.month == month][position] for month in range(1, 13)
    ]
    times = following(calendar, f"{year}-01-01", 12)
    assert [at.date() for at in times] == expected
    assert [calendar.at_or_before(at - timedelta(seconds=1)) for at in times[1:]] == times[:-1]


@pytest.mark.parametrize(
    ("name", "last", "third"),
    [
        ("US", "2027-12-30", "2028-01-05"),
        ("NYSE", "2027-12-31", "2028-01-05"),
        ("DE-BY", "2027-12-31", "2028-01-05"),
    ],
)
def test_a_new_year_on_a_saturday_is_observed_in_the_old_year_only_by_the_us(name, last, third):
    start = utc("2027-12-20")
    assert Calendar(at="00:00", business_day=-1, holidays=name).after(start) == utc(last)
    assert Calendar(at="00:00", business_day=3, holidays=name).after(start) == utc(third)


def test_the_local_time_holds_across_daylight_saving():
    new_york = Calendar(at="09:00", days="business", holidays="NYSE", timezone="America/New_York")
    assert following(new_york, "2027-03-12", 2) == [utc("2027-03-12 14:00"), utc("2027-03-15 13:00")]
    # The clocks change on Easter Sunday, and again on the eve of All Saints' Day.
    munich = Calendar(at="06:30", days="business", holidays="DE-BY", timezone="Europe/Berlin")
    assert following(munich, "2027-03-25", 2) == [utc("2027-03-25 05:30"), utc("2027-03-30 04:30")]
    assert following(munich, "2027-10-29", 2) == [utc("2027-10-29 04:30"), utc("2027-11-02 05:30")]


def test_a_holiday_is_a_local_date():
    calendar = Calendar(at="23:00", days="business", holidays="US", timezone="America/Los_Angeles")
    assert following(calendar, "2026-11-25 12:00", 2) == [utc("2026-11-26 07:00"), utc("2026-11-28 07:00")]


def test_an_excepted_date_is_no_business_day():
    calendar = Calendar(at="09:00", business_day=3, holidays="US", **{"except": "2027-01-04"})
    assert calendar.after(utc("2027-01-01")) == utc("2027-01-07 09:00")


def test_with_several_places_a_business_day_is_one_in_all():
    calendar = Calendar(at="09:00", days="business", holidays="US, DE-BY")
    assert calendar.after(utc("2027-05-26 12:00")) == utc("2027-05-28 09:00")
    assert calendar.after(utc("2027-05-28 12:00")) == utc("2027-06-01 09:00")


def test_a_place_keeps_its_own_weekend():
    assert Calendar(at="09:00", days="business", holidays="SA").after(utc("2027-01-15")) == utc(
        "2027-01-17 09:00"
    )


def test_a_month_with_too_few_business_days_has_its_deadline_on_the_last():
    assert Calendar(at="09:00", business_day=23).after(utc("2027-02-01")) == utc("2027-02-26 09:00")


@pytest.mark.parametrize(
    ("code", "names"),
    [
        ("US", ["us", "USA", "U.S.", "United States"]),
        ("US-NY", ["US-NY", "us_ny", "New York"]),
        ("DE-BY", ["de-by", "DE_BY", "DE BY", "Germany/Bayern", "Bayern", "Bavaria"]),
        ("GB-ENG", ["UK-England", "England"]),
        ("XNYS", ["NYSE", "xnys", "New York Stock Exchange"]),
        ("NO", ["NO"]),
    ],
)
def test_names_as_people_type_them(rule, code, names):
    for name in names:
        (deadline,) = rule(f"deadline: {{at: 09:00, holidays: {name}}}").deadlines
        assert deadline.calendar.holidays == (code,), name


@pytest.mark.parametrize(
    ("typed", "meant"), [("Gemany", "DE"), ("NYES", "XNYS"), ("DE-BAY", "DE-BY"), ("Englnd", "GB-ENG")]
)
def test_a_mistyped_name_gets_the_nearest(refusal, typed, meant):
    assert f"did you mean '{meant}'?" in refusal(f"calendars: {{a: {{at: 09:00, holidays: {typed}}}}}")


def test_several_deadlines_have_their_own_subjects_and_are_merged_in_time(load):
    rule = load("""
        calendars:
          close: {at: "09:00", business_day: 3, holidays: US, timezone: America/New_York}
        dags:
          - match: report
            deadline: [close, {at: "06:30", days: business, holidays: US, window: 12h}]
            tasks: {load_*: {deadline: "05:00 sat"}}
    """).rules.for_dag(Dag("report"))
    assert [(each.subject, each.tasks, each.window) for each in rule.deadlines] == [
        ("deadline", None, None),
        ("deadline (06:30)", None, timedelta(hours=12)),
        ("deadline of load_*", "load_*", None),
    ]
    assert [at for at, _ in rule.next_deadlines(utc("2027-01-05 12:00"), 3)] == [
        utc("2027-01-06 06:30"),
        utc("2027-01-06 14:00"),
        utc("2027-01-07 06:30"),
    ]
