"""Polls Airflow, and between two polls takes readings from the queue as far as the budget allows."""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, timedelta
from functools import partial

from sla_gate.airflow import Airflow, AirflowError
from sla_gate.clock import is_due
from sla_gate.collect import explanations, failures, health, inventory, reconcile
from sla_gate.collect.activity import Activity
from sla_gate.collect.assets import AssetReader
from sla_gate.collect.edges import EdgeReader
from sla_gate.collect.needs import Needs
from sla_gate.collect.pace import Pace, Pauses
from sla_gate.collect.queue import Priority, Reading, ReadingQueue, Source
from sla_gate.collect.writer import MirrorWriter
from sla_gate.config import RuleSet

HEALTH_EVERY = timedelta(seconds=10)
HEALTH_EVERY_POLLS = 5  # on a slow Airflow
POLL_FOLLOWS_UP_FOR = timedelta(seconds=0.3)  # for each source; the rest waits its turn


class Collector:
    def __init__(self, airflow: Airflow, writer: MirrorWriter, rules: RuleSet, late_logs: Source) -> None:
        self.has_polled = False  # the last poll was answered
        self.polled_at: datetime | None = None  # when the last poll ended
        self.fully_polled_at: datetime | None = None
        self._airflow, self._writer, self._rules = airflow, writer, rules
        self._pace, self._activity = Pace(), Activity(airflow, writer)
        self._is_sweeping = False  # until nothing is left to read
        self._spent = airflow.usage.seconds
        edges, assets = EdgeReader(airflow, writer), AssetReader(airflow, writer, rules)
        self.needs = Needs(airflow, writer, edges, assets)
        lost = writer.until_runs_change(partial(reconcile.lost_runs, airflow, writer))
        failed = writer.until_runs_change(partial(failures.due, airflow, writer))
        self._after_a_poll = partial(reconcile.just_ended, airflow, writer), lost, failed
        of_the_watch: Sequence[Source] = (
            partial(inventory.due, airflow, writer),
            partial(reconcile.due, airflow, writer),
            partial(inventory.waiting_tasks, airflow, writer),
            lost,
            failed,
            self.needs.due,
            edges.due,
            assets.due,
            partial(reconcile.unreadable_runs, airflow, writer),
            partial(health.blind_spots, airflow, writer, rules),
        )
        of_the_gate_too = late_logs, partial(explanations.due, airflow, writer)
        self.queue = ReadingQueue(
            airflow, writer, (*(of_the_watch if rules.watching else ()), *of_the_gate_too)
        )

    def poll(self, *, full: bool, sweeping: bool) -> None:
        """`sweeping` also makes due the routine readings that are not yet."""
        airflow, progress, activity = self._airflow, self._writer.progress, self._activity
        self._is_sweeping |= sweeping
        self._charge()
        began = airflow.now()
        self._pace.note_time((began - (self.polled_at or began)).total_seconds())
        self.needs.begin_pass()
        self.queue.begin_pass()
        if not full:
            self.queue.read(activity.quick_poll())
        try:
            if full := full or activity.calls_for_a_full_poll:
                activity.poll_runs(sweeping=sweeping)
        except AirflowError as error:
            health.note_error(progress, error, airflow.now())
            self.has_polled = False
            return
        health.note_answer(progress, airflow.now())
        if full:
            self.queue.read(activity.running_tasks())
        self._pace.note_poll(self._take_cost(), full=full)
        if sweeping:
            progress.waiting_at = progress.health_at = None
            inventory.begin(progress, airflow.now())
            reconcile.begin_reconciling(progress, airflow.now())
        for source in self._after_a_poll:
            self.queue.read_urgent(source, airflow.now() + POLL_FOLLOWS_UP_FOR)
        self.has_polled, self.polled_at = True, airflow.now()
        self.fully_polled_at = self.polled_at if full else self.fully_polled_at
        if progress.health_at is None:
            self.check_health()

    def check_outages(self) -> None:
        """With no DAG to watch, Airflow is asked only whether its outage is over."""
        progress = self._writer.progress
        try:
            self._airflow.runs(limit=1, count=False)
            health.note_answer(progress, self._airflow.now())
            self._read_health()
        except AirflowError as error:
            health.note_error(progress, error, self._airflow.now())

    def check_health(self) -> None:
        if self.has_polled:
            self.queue.read_urgent(self._health, self._airflow.now())

    def read_needs(self, dag_ids: Collection[str], until: datetime) -> set[str]:
        """Makes the urgent readings that these DAGs' evaluations ask for. Returns the DAGs that got one."""
        self.needs.served.clear()
        if self.has_polled:
            self.queue.read_urgent(partial(self.needs.due, dag_ids), until)
        return self.needs.served.intersection(dag_ids)

    def read_next(self) -> bool:
        """False if no reading is due, or if the budget has no room for those that are."""
        if self._rules.watching and not self.has_polled:
            return bool(self.queue.finish())
        self._charge()
        lowest = Priority.ROUTINE if self.queue.low_readings or self._pace.is_overloaded else Priority.LOW
        has_room = self.is_loading or self._pace.has_room(self._activity.going)
        priority = self.queue.read_next(lowest if has_room else Priority.URGENT)
        self._charge(routine=priority is not Priority.URGENT)
        self._is_sweeping &= bool(priority) or self.queue.is_waiting
        return bool(priority)

    def pauses(self) -> Pauses:
        return self._pace.pauses(self._airflow.session.known_major or 3, self._activity.going)

    @property
    def is_loading(self) -> bool:
        """The budget does not hold for the first load, or for a sweep."""
        return self._is_sweeping or self._writer.cursor.first_poll

    def _charge(self, *, routine: bool = False) -> None:
        """For all that was asked since the last poll or charge, in the background too."""
        cost = self._take_cost()
        self._pace.note_reading(0 if self.is_loading else cost, routine=routine)

    def _take_cost(self) -> float:
        before, self._spent = self._spent, self._airflow.usage.seconds
        return self._spent - before

    def _health(self) -> Iterator[Reading]:
        health_at = self._writer.progress.health_at
        every = max(HEALTH_EVERY, timedelta(seconds=self._pace.full_cost * HEALTH_EVERY_POLLS))
        if is_due(health_at, every, self._airflow.now()):
            yield Reading("health", self._read_health, Priority.URGENT)

    def _read_health(self) -> None:
        health.read_health(self._airflow, self._writer.progress, runs_going=self._activity.going.runs > 0)
        self._writer.unsaved = True
