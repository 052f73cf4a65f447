"""Works out from the true history what was wrong, and when. It shares no code with the product.

It is naive on purpose: it sees the whole history at once and searches it again for every question.
Where the promises leave room, a problem is not `owed`: the watch may report it, and need not.
"""

from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise

from sla_gate_tests.simulation import plan as p
from sla_gate_tests.simulation.plan import DAY, HOUR, MINUTE, NEVER, SECOND, START

START_WITHIN = 10 * MINUTE
GRACE = 2 * MINUTE
ALLOWANCE = 10 * MINUTE  # one round of reconciling, a late commit and the grace
SLOW_REQUESTS = 60  # on a slow Airflow, the time of so many requests is added
SLOW_REQUESTS_A_DAG = 2
LEAST_RUNS_FOR_A_RHYTHM = 5


@dataclass(frozen=True)
class Problem:
    dag: str | None
    kind: str
    since: datetime
    until: datetime  # an all-clear before this is false
    over: datetime  # from this on, an all-clear is owed
    critical: bool = True
    owed: bool = True
    run_id: str | None = None
    early: datetime | None = None  # it may be reported from this on, if that is before `since`
    may_be_critical: bool = False
    pages_anew: bool = False  # an incident that is already open is not enough
    instead: tuple = ()  # kinds of incident that may be sent in its place
    error: str | None = None  # that a failed task raised


def seen_by(plan, moment):
    """When a watch must know of what happened at `moment`: it has then had the allowance without a break."""
    requests = SLOW_REQUESTS + SLOW_REQUESTS_A_DAG * len(plan.dags)
    while True:
        slow = [one.seconds for one in plan.all(p.SlowReplies) if one.overlaps(moment, moment + HOUR)]
        end = moment + ALLOWANCE + max(slow, default=0) * requests * SECOND
        gaps = [one for one in plan.all(p.ApiOutage, p.WatchStopped) if one.start < end and moment < one.end]
        if not gaps:
            return end
        moment = max(one.end for one in gaps)


def problems_of(plan, history):
    found = [*_outages(plan), *(problem for dag in history for problem in DagOracle(dag).problems())]
    return [problem for problem in found if (problem.early or problem.since) < plan.end + DAY]


def _outages(plan):
    for kind in (p.ApiOutage, p.SchedulerOutage):
        for start, end in _merged(plan.all(kind)):
            # An outage of the API is the one thing that the watch sees while it cannot read Airflow.
            without_it = replace(plan, events=tuple(one for one in plan.events if not isinstance(one, kind)))
            owed = seen_by(without_it, start + GRACE) < end
            yield Problem(None, "airflow_down", start + GRACE, end, end, owed=owed, early=start)
    for slow in plan.all(p.SlowReplies):
        # Where a few requests for each DAG outlast the grace, "cannot be evaluated" is true.
        if slow.seconds * (3 * len(plan.dags) + 15) * SECOND >= GRACE:
            yield Problem(None, "watch_degraded", slow.start + GRACE, slow.start, slow.end, owed=False)


def _merged(periods):
    """The start and end of each stretch of time that the periods cover."""
    stretches = []
    for period in periods:
        if stretches and period.start <= stretches[-1][1]:
            stretches[-1][1] = max(stretches[-1][1], period.end)
        else:
            stretches.append([period.start, period.end])
    return stretches


def _first(times):
    return min(times, default=NEVER)


class DagOracle:
    def __init__(self, dag):
        self.dag, self.plan, self.attempts = dag, dag.fleet, dag.attempts
        self.is_cron = dag.plan.trigger == "cron"
        self.good = [one for one in dag.attempts if one.worked]
        self.watched_from = max(START, dag.deployed)

    def problems(self):
        yield from self.bad_runs()
        yield from self.unavailable()
        yield from self.missed_runs()
        yield from self.runs_deleted_unseen()
        for limit, problems in (
            ("sla", self.slow_runs),
            ("finish_within", self.late_runs),
            ("deadline", self.missed_deadlines),
            ("fresh_within", self.stale_times),
        ):
            for start, end in self.times_with(limit):
                for problem in problems():
                    # A new deadline is first checked on its latest occurrence, even if that was made good.
                    is_latest = limit == "deadline" and problem.since > start - DAY
                    if (problem.early or problem.since) <= end and (problem.over >= start or is_latest):
                        owed = problem.owed and start < problem.since and self.seen_by(problem.since) < end
                        yield replace(problem, owed=owed, until=min(problem.until, end))

    # Which run counts

    def is_owed(self, attempt):
        if self.dag.plan.trigger == "outside":
            return attempt.run_type != "backfill"
        return attempt.run_type in ("scheduled", "data")

    def may_be_owed(self, attempt):
        """Also a scheduled run that a backfill repeats, and manual runs where most runs are manual."""
        types = [one.run_type for one in self.attempts if one.queued <= attempt.queued and one.number == 1]
        mostly_manual = 2 * types.count("manual") >= len(types) - types.count("backfill")
        return self.is_owed(attempt) or bool(attempt.slot) or (attempt.run_type == "manual" and mostly_manual)

    def stays_visible(self, attempt):
        """Clearing or deleting a run erases how it ended."""
        return self.seen_by(attempt.ended) < attempt.erased

    def stands_out(self, attempt):
        """An empty run is noticed because it ends far sooner than usual, so there must be a usual."""
        earlier = [one for one in self.good if one.slot and one.ended < attempt.queued]
        return self.is_owed(attempt) and len(earlier) >= LEAST_RUNS_FOR_A_RHYTHM

    def recovery(self, covers, since, *, same_data=False):
        """`until` and `over`: only a run for the same or later data that did its work is proof.

        Later data does not make up for a day that a backfill lost, or for a run that is still going.
        """
        proofs = [one for one in self.good if one.covers >= covers]
        if same_data:
            proofs = [one for one in proofs if one.covers == covers and one.ended > since]
        over = _first(one.ended for one in proofs if one.ended > since and self.stays_visible(one))
        hung = [one for one in self.attempts if one.covers == covers and one.started < over < one.ended]
        return (
            max(since, _first(one.ended for one in proofs)),
            max([over, *(min(one.ended, one.erased) for one in hung)]),
        )

    # The kinds of problem

    def bad_runs(self):
        for one in self.attempts:
            if one.outcome != "worked":
                is_failed, is_empty = one.outcome == "failed", one.outcome == "empty"
                since = one.ended if one.worked else one.task_ended
                yield Problem(
                    self.dag.name,
                    "empty" if is_empty else "failed",
                    one.ended,
                    *self.recovery(
                        one.covers, since, same_data=one.run_type == "backfill" and not one.worked
                    ),
                    critical=is_failed and self.is_owed(one),
                    owed=self.stays_visible(one) and (not is_empty or self.stands_out(one)),
                    run_id=one.run_id,
                    early=one.task_ended,
                    may_be_critical=is_failed and (self.may_be_owed(one) or one.checked < NEVER),
                    error=None if is_empty else one.error,
                )

    def unavailable(self):
        for start, end in _merged(self.dag.unavailable):
            seen = self.seen_by(start + GRACE)
            limits = [self.dag.plan.limits_at(moment) for moment in (start, seen, *self.edits(start, end))]
            yield Problem(
                self.dag.name,
                "dag_unavailable",
                start + GRACE,
                end,
                end,
                critical=all("deadline" in of_then for of_then in limits),
                owed=seen < end and start > self.seen_by(self.watched_from),
                early=start,
                may_be_critical=any("deadline" in of_then for of_then in limits),
            )

    def missed_runs(self):
        """`start_within` waits for an unpause, and for a backlog that shrinks."""
        regular = [one for one in self.attempts if one.slot and one.number == 1]
        for slot in self.dag.slots if self.is_cron else ():
            created = _first(one.queued for one in regular if one.slot >= slot)
            earlier = [one for one in regular if one.slot < slot and self.dag.plan.catchup]
            since = max(slot, self.dag.deployed) + START_WITHIN
            free = max([slot, self.dag.deployed, *(one.ended for one in earlier)])
            free = max([free, *(end for start, end in self.seen_unavailable() if start <= free < end)])
            # The backlog stands still behind a run that takes longer than usual, or that is missing itself.
            is_held_up = any(
                one.ended > slot and one.ended - max(one.slot, self.unpaused_before(one.queued)) > 3 * HOUR
                for one in earlier
            )
            is_held_up |= any(one.ended > slot and one.ended - one.started > 21 * MINUTE for one in earlier)
            if created < (since if is_held_up else free + START_WITHIN) - self.commit_delay(created):
                continue
            stood_in = _first(one.queued for one in self.attempts if one.covers >= slot)
            paused = _first(one.start for one in self.dag.unavailable if one.end >= slot)
            until = min(created, stood_in, paused)
            owed = (
                free == slot
                and slot > self.seen_by(self.watched_from)
                and self.seen_by(since) < until
                and not self.is_disturbed(slot - self.dag.plan.every * HOUR, self.seen_by(since))
            )
            yield Problem(
                self.dag.name, "missed", since, until, created, owed=owed, instead=("failed", "late")
            )

    def runs_deleted_unseen(self):
        """Airflow shows no difference between such a run and one that it never created."""
        for one in self.attempts:
            if self.is_cron and one.slot and one.deleted and one.erased <= self.seen_by(self.created(one)):
                later = [other for other in self.attempts if other.slot and other.slot > one.slot]
                over = max(one.erased, _first(other.queued for other in later))
                yield Problem(self.dag.name, "missed", one.erased, one.erased, over, owed=False)

    def slow_runs(self):
        for one in self.attempts:
            since = one.started + p.SLA
            if one.ended > since:
                owed = (
                    self.is_owed(one) and self.stays_visible(one) and not self.is_disturbed(since, one.ended)
                )
                yield Problem(
                    self.dag.name,
                    "slow",
                    since,
                    one.ended,
                    NEVER,
                    critical=False,
                    owed=owed,
                    instead=("late", "failed"),
                )

    def late_runs(self):
        """`finish_within` counts from the due time, or from an unpause."""
        runs = [one for one in self.attempts if one.number == 1 and self.may_be_owed(one)]
        for run in runs:
            since = max(run.due, self.unpaused_before(run.queued)) + p.FINISH_WITHIN
            own = _first(
                one.ended for one in self.good if one.run_id == run.run_id and self.stays_visible(one)
            )
            if own > since - self.commit_delay(own):
                until, over = self.recovery(run.covers, since)
                owed = (
                    self.is_owed(run)
                    and run.started < since < min(until, run.task_ended)
                    and not self.is_disturbed(run.due, self.seen_by(since))
                    and self.seen_by(run.due) < since
                    and self.stays_visible(run)
                )
                yield Problem(
                    self.dag.name,
                    "late",
                    since,
                    until,
                    own if own <= since else over,
                    owed=owed,
                    instead=("failed", "missed"),
                )
        for slot in self.dag.slots if self.is_cron else ():
            since = slot + p.FINISH_WITHIN
            has_run = any(run.slot == slot for run in runs)
            if not (has_run or any(start <= slot < end for start, end in self.seen_unavailable())):
                yield Problem(self.dag.name, "late", since, *self.recovery(slot, since), owed=False)

    def missed_deadlines(self):
        """A deadline is for the last slot before it. It holds through pauses and outages."""
        for day in range(self.plan.days + 1):
            deadline = START + day * DAY + p.DEADLINE_HOUR * HOUR
            slot = max((slot for slot in self.dag.slots if slot < deadline), default=None)
            if deadline < self.dag.deployed or slot is None:
                continue
            in_time = [one for one in self.good if one.ended <= deadline]
            sure = [one for one in in_time if one.slot == slot or (self.is_cron and one.covers >= slot)]
            # With no schedule to go by, a run that a person starts may be for either deadline.
            unsure = [
                one for one in in_time if not (self.is_cron or one.slot) and one.covers > deadline - 2 * DAY
            ]
            has_rhythm = self.is_cron or len({one.slot for one in in_time}) >= LEAST_RUNS_FOR_A_RHYTHM
            was_met = has_rhythm and any(
                one.ended + self.commit_delay(one.ended) < deadline
                and self.stays_visible(one)
                and (one.erased > deadline)
                for one in sure
            )
            if not was_met or self.later_run_fell_short(slot, deadline):
                until, over = self.recovery(slot, deadline)
                yield Problem(
                    self.dag.name,
                    "late",
                    deadline,
                    until,
                    over if self.is_cron else self.recovery(deadline, deadline)[1],
                    owed=not (sure or unsure) and has_rhythm and slot > self.dag.deployed,
                    pages_anew=True,
                )
            elif any(one.overlaps(deadline - ALLOWANCE, self.seen_by(deadline)) for one in self.api_outages):
                over = self.seen_by(deadline)  # "may have missed"
                yield Problem(self.dag.name, "late", deadline, deadline, over, owed=False)

    def later_run_fell_short(self, slot, deadline):
        """With no schedule, the deadline may be for an owed run that a person started after the usual one."""
        return not self.is_cron and any(
            self.is_owed(one)
            and not one.slot
            and slot < one.covers < deadline
            and not (one.worked and one.ended <= deadline)
            for one in self.attempts
        )

    def stale_times(self):
        """A rerun for older data makes nothing fresh."""
        newest = [
            one
            for one in self.good
            if not any(other.covers > one.covers and other.ended < one.ended for other in self.good)
        ]
        # Whether it counts is open if a later run failed, or if the same data had already been loaded.
        sure = [one for one in newest if self.is_owed(one) and one.number == 1 and self.stays_visible(one)]
        for attempts, owed in ((newest, True), (sure, False)):
            ends = sorted([self.dag.deployed, *(one.ended for one in attempts), NEVER])
            for last, following in pairwise(ends):
                since = last + p.FRESH_WITHIN
                if following > since - self.commit_delay(following):
                    yield Problem(
                        self.dag.name,
                        "stale",
                        since,
                        following,
                        following,
                        owed=owed
                        and last > self.dag.deployed
                        and self.seen_by(since) < following
                        and not self.is_halted(since, self.seen_by(since)),
                        instead=("failed", "missed", "dag_unavailable"),
                    )

    # Circumstances

    @property
    def api_outages(self):
        return self.plan.all(p.ApiOutage)

    def created(self, attempt):
        return _first(one.queued for one in self.attempts if one.run_id == attempt.run_id)

    def seen_by(self, moment):
        return seen_by(self.plan, moment)

    def edits(self, start, end):
        return [edit.start for edit in self.dag.plan.all(p.RuleEdit) if start <= edit.start <= end]

    def times_with(self, limit):
        edges = [START, *self.edits(START + SECOND, NEVER), NEVER]
        periods = [
            p.Period((start - START) // MINUTE, (end - start) // MINUTE)
            for start, end in pairwise(edges)
            if limit in self.dag.plan.limits_at(start)
        ]
        return _merged(periods)

    def seen_unavailable(self):
        """Airflow keeps no record of a pause, so one that the watch could not see excuses nothing."""
        return [(start, end) for start, end in _merged(self.dag.unavailable) if self.seen_by(start) < end]

    def unpaused_before(self, moment):
        return max([self.dag.deployed, *(end for _, end in self.seen_unavailable() if end <= moment)])

    def commit_delay(self, moment):
        delays = [one.seconds for one in self.plan.all(p.LateCommits) if one.overlaps(moment - HOUR, moment)]
        return 2 * max(delays, default=0) * SECOND

    def is_halted(self, start, end):
        """An outage is sent in place of its effects, which then wait for `start_within`."""
        outages = self.plan.all(p.ApiOutage, p.SchedulerOutage)
        return any(one.start <= end and start <= self.seen_by(one.end) + START_WITHIN for one in outages)

    def is_disturbed(self, start, end):
        unavailable = any(
            one.start <= end and start <= self.seen_by(one.end) + START_WITHIN for one in self.dag.unavailable
        )
        return unavailable or self.is_halted(start, end)
