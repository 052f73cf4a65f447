"""Reads a paged list, and knows whether it has all of it."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from sla_gate.airflow.errors import Unreachable
from sla_gate.airflow.responses import PageBody, parse
from sla_gate.airflow.session import Session
from sla_gate.airflow.transport import Params
from sla_gate.model import Listing

T = TypeVar("T")

PAGE_ROWS = 100  # Airflow's default cap, which it applies without a word
_PAGES_AT_ONCE = 4  # as many as Airflow 2 has web workers
_ID_FIELDS = ("dag_id", "dag_run_id", "task_id", "map_index", "loop_iteration", "import_error_id", "name")


@dataclass(slots=True)
class Pages:
    """The distinct rows read so far, not yet parsed."""

    offset: int = 0
    total: int = 0  # the highest seen: a list that shrinks between pages slips rows past us
    rows: dict[str, object] = field(default_factory=dict, repr=False)
    cut_short: bool = False  # a page did not come

    @property
    def complete(self) -> bool:
        return not self.cut_short and self.offset + len(self.rows) >= self.total

    def add_page(self, page: PageBody) -> None:
        self.total = max(self.total, page.total)
        self.add(page.rows)

    def add(self, rows: Iterable[object]) -> None:
        for row in rows:
            self.rows[_identity(row)] = row

    def listing(self, convert: Callable[[object], T]) -> Listing[T]:
        items, unreadable = [], []
        for row in self.rows.values():
            try:
                items.append(convert(row))
            except Unreachable:
                ids = row if isinstance(row, dict) else {}
                unreadable.append((str(ids.get("dag_id") or ""), str(ids.get("dag_run_id") or "")))
        return Listing(tuple(items), self.total, self.complete and not unreadable, tuple(unreadable))


def _identity(row: object) -> str:
    if not isinstance(row, dict):
        return repr(row)
    # A task instance has an id too, but gets a new one with each try.
    return repr([*map(row.get, _ID_FIELDS), None if "dag_id" in row else row.get("id")])


def read_page(session: Session, path: str, params: Params, offset: int, limit: int) -> PageBody | None:
    body = session.get(path, {**params, "offset": offset, "limit": limit})
    return None if body is None else parse(PageBody, body)


def read_pages(
    session: Session, path: str, params: Params, offset: int = 0, limit: int | None = None
) -> Pages:
    """Reads the pages up to the first that does not come. Raises only if that is the very first."""
    read = partial(read_page, session, path, params)
    pages = Pages(offset)
    least = 1 if session.major == 2 else 0  # Airflow 2 reads a limit of 0 as "the default"
    first = read(offset, PAGE_ROWS if limit is None else max(least, min(limit, PAGE_ROWS)))
    if first is None:
        return pages
    pages.total = first.total
    pages.add(first.rows[:limit])
    if first.rows and (limit is None or limit > PAGE_ROWS):
        size = len(first.rows)  # the server's cap may be lower than ours
        end = pages.total if limit is None else min(pages.total, offset + limit)
        read_rest(pages, lambda start: read(start, min(size, end - start)), range(offset + size, end, size))
    return pages


def read_rest(pages: Pages, read: Callable[[int], PageBody | None], starts: Sequence[int]) -> None:
    context = copy_context()  # carries the time budget

    def read_or_none(start: int) -> PageBody | None:
        with suppress(Unreachable):
            return context.copy().run(read, start)
        return None

    with ThreadPoolExecutor(_PAGES_AT_ONCE) as pool:
        each = pool.map if len(starts) > 1 else map
        for batch in range(0, len(starts), _PAGES_AT_ONCE):
            for page in each(read_or_none, starts[batch : batch + _PAGES_AT_ONCE]):
                if page is None:
                    pages.cut_short = True
                    return
                pages.add_page(page)
                if not page.rows:
                    return


def read_import_errors(session: Session) -> Pages:
    """Reads all import errors.

    Airflow 3.1.7 to 3.2.2 count and page them once for each DAG in the file, and then merge each page's
    duplicates. So a page may hold one row of a hundred, and the total is not the number of rows.
    """
    totals = set()

    def read(offset: int) -> PageBody | None:
        page = read_page(session, "/importErrors", {}, offset, PAGE_ROWS)
        totals.add(page and page.total)
        return page

    pages = Pages()
    if (first := read(0)) is None:
        return pages
    pages.add_page(first)
    if first.rows and not pages.complete:
        step = _page_size(session, len(first.rows))
        read_rest(pages, read, range(step, first.total, step))
        if not pages.cut_short and len(totals) == 1:
            pages.total = len(pages.rows)
    return pages


def _page_size(session: Session, at_least: int) -> int:
    """Finds a lower bound for the server's page size from the list of DAGs, whose rows are not merged."""
    if at_least >= PAGE_ROWS or session.major == 2:
        return at_least
    dags = read_page(session, "/dags", {"exclude_stale": "false"}, 0, PAGE_ROWS)
    return max(at_least, len(dags.rows) if dags else 0)
