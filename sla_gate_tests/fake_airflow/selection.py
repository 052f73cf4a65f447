"""The filters and orders of the lists of runs and tasks."""

import operator
from datetime import datetime

from sla_gate_tests.fake_airflow.problems import ProblemError, refuse_other_parameters

PAGING = ("limit", "offset", "cursor")
_RANGES = {"updated_at": "updated", "start_date": "started", "end_date": "ended"}
_RUN_DATES = {2: {"execution_date": "logical_date"}, 3: {"logical_date": "logical_date", "run_after": "due"}}
_FIELDS = {major: _RANGES | dates for major, dates in _RUN_DATES.items()}
_BOUNDS = {
    major: {
        f"{name}_{suffix}": (field, compare)
        for name, field in fields.items()
        for suffix, compare in (("gte", operator.ge), ("lte", operator.le))
    }
    for major, fields in _FIELDS.items()
}


class Reversed:
    """A list from its end, without a copy."""

    def __init__(self, rows):
        self.rows = rows

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, part):
        return [self.rows[-1 - index] for index in range(len(self.rows))[part]]


def select(fake, query, table, dag_id, run_id, *other_names):
    other_names += ("duration_gte",) if table is fake.tasks else ()
    refuse_other_parameters(fake, query, "limit", "offset", "state", *_BOUNDS[fake.major], *other_names)
    filters = [item for item in query.multi_items() if item[0] not in PAGING]
    if dag_id == "~" and filters == [("order_by", "-id")] and not (table.uncommitted or fake.forbidden):
        return Reversed(table.in_order)
    question = table, table.revision, fake.forbidden, dag_id, run_id, filters
    if fake.last_selection[0] != question:  # the next page need not search again
        fake.last_selection = question, _sorted(fake, query, _filtered(fake, query, table, dag_id, run_id))
    return fake.last_selection[1]


def parse_time(text):
    return text and datetime.fromisoformat(text.replace("Z", "+00:00"))


def _filtered(fake, query, table, dag_id, run_id):
    states = [None if state == "none" else state for state in query.get_list("state")]
    bounds = {name: parse_time(query[name]) for name in query if name in _BOUNDS[fake.major]}
    dates = [bounds.get(f"{name}_gte") for name in _RUN_DATES[fake.major]] if table is fake.runs else []
    rows = table.candidates(
        dag_id, run_id, states, bounds.get("updated_at_gte"), next(filter(None, dates), None)
    )
    if table.uncommitted:
        rows = {*rows, *table.uncommitted} if dag_id == "~" else rows
        rows = list(filter(None, map(table.committed, rows)))
    if fake.forbidden:
        rows = [row for row in rows if row.dag_id not in fake.forbidden]
    for field, wanted in (("state", states), ("pool", query.get_list("pool"))):
        if wanted:
            rows = [row for row in rows if getattr(row, field) in wanted]
    if table is fake.runs and fake.release >= (3, 1) and (pattern := query.get("run_id_pattern")):
        rows = [row for row in rows if pattern.lower() in row.run_id.lower()]
    if table is fake.tasks and (least := query.get("duration_gte")):
        rows = [row for row in rows if row.ended and _seconds(fake, row) >= float(least)]
    for name, bound in bounds.items():
        field, compare = _BOUNDS[fake.major][name]
        read = _reader(fake, table, field)
        open_ended = _passes_without_date(fake, field, compare, bound)
        rows = [row for row in rows if (compare(time, bound) if (time := read(row)) else open_ended)]
    return rows


def _seconds(fake, task):
    """A task that a test gave no start ran from the start of its run."""
    started = task.started or getattr(fake.runs.get(task.dag_id, task.run_id), "started", None)
    return (task.ended - (started or task.ended)).total_seconds()


def _passes_without_date(fake, field, compare, bound):
    """Airflow 3 takes a missing start or end for now. From 3.2 on, it passes any lower bound."""
    if fake.major == 2 or field not in ("started", "ended"):
        return False
    return compare(fake.clock(), bound) or (fake.release >= (3, 2) and compare is operator.ge)


def _reader(fake, table, field):
    if table is fake.tasks and field not in _RANGES.values():
        return lambda task: getattr(fake.runs.get(task.dag_id, task.run_id), field, None)
    return operator.attrgetter(field)


def _sorted(fake, query, rows):
    order = query.get("order_by", "id")
    if not (field := {"id": "id", **_FIELDS[fake.major]}.get(order.removeprefix("-"))):
        raise ProblemError(400, "Bad Request", f"Ordering with '{order}' is disallowed")
    rows.sort(key=operator.attrgetter("id"))
    if field != "id":
        rows.sort(key=lambda row: getattr(row, field) or row.updated)
    return rows[::-1] if order.startswith("-") else rows
