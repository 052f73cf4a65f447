"""Runs or task instances, with the indexes that keep a long simulation quick."""

from bisect import bisect_left, insort
from collections import defaultdict
from copy import copy
from itertools import count
from operator import attrgetter


class TimeIndex:
    """Finds the rows whose `field` is at or after a time."""

    def __init__(self, field):
        self._field = field
        self._times = {}
        self._entries = []  # sorted, and some are outdated
        self._serials = count()

    def add(self, row):
        time = getattr(row, self._field, None)
        if time and self._times.get(row) != time:
            self._times[row] = time
            insort(self._entries, (time, next(self._serials), row))
            if len(self._entries) > 4 * len(self._times):
                self._entries = [entry for entry in self._entries if self._times.get(entry[2]) == entry[0]]

    def remove(self, row):
        self._times.pop(row, None)

    def count_since(self, time):
        return len(self._entries) - bisect_left(self._entries, (time,))

    def since(self, time):
        entries = self._entries[bisect_left(self._entries, (time,)) :]
        return list({row for _, _, row in entries if row in self._times})


class Table:
    """Its rows are the truth. `committed` gives what the API may show of them."""

    def __init__(self):
        self.revision = 0
        self.in_order = []  # by id
        self._ids = count(1)
        self._by_dag = defaultdict(dict)
        self._by_run = defaultdict(set)
        self._by_state = defaultdict(set)
        self._by_update = TimeIndex("updated")
        self._by_date = TimeIndex("latest_date")
        self.uncommitted = {}  # row -> for each change: when it commits, and the row before it or None

    def __iter__(self):
        return iter(list(self.in_order))

    def __len__(self):
        return len(self.in_order)

    def get(self, dag_id, key):
        return self._by_dag.get(dag_id, {}).get(key)

    def save(self, row, now, commit_at=None, **fields):
        """A change without `commit_at` also commits the row's earlier ones: it would wait for their lock."""
        if commit_at:
            self.uncommitted.setdefault(row, []).append((commit_at, copy(row) if row.id else None))
        else:
            self.uncommitted.pop(row, None)
        if not row.id:
            row.id = next(self._ids)
            self.in_order.append(row)
        self._by_state[row.state].discard(row)
        for name, value in {"updated": now, **fields}.items():
            setattr(row, name, value)
        self._by_dag[row.dag_id][row.key] = row
        self._by_run[row.dag_id, row.run_id].add(row)
        self._by_state[row.state].add(row)
        self._by_update.add(row)
        self._by_date.add(row)
        self.revision += 1
        return row

    def delete(self, row):
        del self.in_order[bisect_left(self.in_order, row.id, key=attrgetter("id"))]
        del self._by_dag[row.dag_id][row.key]
        self._by_run[row.dag_id, row.run_id].remove(row)
        if not self._by_run[row.dag_id, row.run_id]:
            del self._by_run[row.dag_id, row.run_id]
        self._by_state[row.state].remove(row)
        self._by_update.remove(row)
        self._by_date.remove(row)
        self.uncommitted.pop(row, None)
        self.revision += 1

    def commit(self, now):
        for row, changes in list(self.uncommitted.items()):
            while changes and changes[0][0] <= now:
                del changes[0]
                self.revision += 1
            if not changes:
                del self.uncommitted[row]

    def committed(self, row):
        """The row as the API shows it, or None."""
        return self.uncommitted[row][0][1] if row in self.uncommitted else row

    def candidates(self, dag_id="~", run_id="~", states=(), updated_since=None, dated_since=None):
        """Every row that matches, and perhaps more: only one index is used."""
        if dag_id != "~":
            rows = self._by_dag[dag_id].values() if run_id == "~" else self._by_run.get((dag_id, run_id), ())
            return list(rows)
        groups = [self._by_state[state] for state in set(states)] or [self.in_order]
        for index, time in (self._by_update, updated_since), (self._by_date, dated_since):
            if time and index.count_since(time) < sum(map(len, groups)):
                groups = [index.since(time)]
        return [row for group in groups for row in group]
