"""`watch_degraded`: sla-gate cannot do all of its job, for a reason that no outage of Airflow explains."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from sla_gate.config import RuleProblem
from sla_gate.humanize import join_names, plural
from sla_gate.model import Detail, Fact, Finding, Kind, Severity
from sla_gate.model.progress import Outage

MOST_NAMED = 5


@dataclass(frozen=True)
class JobsFailing(Detail, tag="jobs_failing"):
    jobs: tuple[str, ...]
    error: str | None

    def summary(self, finding: Finding) -> str:
        return f"sla-gate cannot read Airflow's {join_names(self.jobs)}, since {finding.when(finding.since)}."

    def facts(self, finding: Finding) -> Iterator[Fact]:
        if self.error:
            yield Fact("Why", self.error, is_cause=True)

    def ending(self, finding: Finding) -> str:
        return f"sla-gate can read Airflow's {join_names(self.jobs)} again."


@dataclass(frozen=True)
class Unreadable(Detail, tag="unreadable"):
    names: tuple[str, ...]
    count: int

    def summary(self, finding: Finding) -> str:
        names = join_names(self.names, count=self.count)
        return f"sla-gate cannot read what Airflow says about {names}, so a failure there would go unseen."


@dataclass(frozen=True)
class NotEvaluated(Detail, tag="not_judged"):  # the tag is stored
    dag_ids: tuple[str, ...]
    count: int
    error: str | None

    def summary(self, finding: Finding) -> str:
        return (
            f"sla-gate has not been able to check {plural(self.count, 'DAG')} "
            f"since {finding.when(finding.since)}: {join_names(self.dag_ids, count=self.count)}."
        )

    def facts(self, finding: Finding) -> Iterator[Fact]:
        yield Fact("Why", self.error or "It is still waiting for Airflow's answers about them.")


@dataclass(frozen=True)
class Crashed(Detail, tag="crashed"):
    exception: str

    def summary(self, finding: Finding) -> str:
        return f"{finding.dag_id} cannot be checked: its data raised {self.exception}. Please report this."

    def ending(self, finding: Finding) -> str:
        return f"{finding.dag_id} can be checked again."


@dataclass(frozen=True)
class RuleFileBroken(Detail, tag="rule_file_broken"):
    message: str

    def summary(self, finding: Finding) -> str:
        return "A rule file has a mistake, so its latest version is not in force."

    def facts(self, finding: Finding) -> Iterator[Fact]:
        yield Fact("Why", self.message)

    def ending(self, finding: Finding) -> str:
        return f"The rule file {finding.subject} is in force again."


def failing_jobs(failing: Mapping[str, Outage], grace: timedelta, now: datetime) -> list[Finding]:
    lasting = {name: outage for name, outage in failing.items() if now >= outage.since + grace}
    first = min(lasting.values(), key=lambda outage: outage.since, default=None)
    return (
        [_finding(JobsFailing(tuple(sorted(lasting)), first.detail), first.since, "requests")]
        if first
        else []
    )


def unreadable(rows: Mapping[str, Mapping[str, datetime]], grace: timedelta, now: datetime) -> list[Finding]:
    lasting = sorted(
        (since, f"run {run_id} of {dag_id}" if run_id else dag_id or "a DAG with no id")
        for dag_id, runs in rows.items()
        for run_id, since in runs.items()
        if now >= since + grace
    )
    names = tuple(name for _, name in lasting[:MOST_NAMED])
    return [_finding(Unreadable(names, len(lasting)), lasting[0][0], "unreadable rows")] if lasting else []


def not_evaluated(deferred: Mapping[str, datetime], error: str | None) -> list[Finding]:
    detail = NotEvaluated(tuple(deferred)[:MOST_NAMED], len(deferred), error)
    return [_finding(detail, min(deferred.values()), "DAGs")] if deferred else []


def crashed(dag_id: str, error: Exception, now: datetime) -> Finding:
    return Finding(
        Kind.WATCH_DEGRADED, Kind.WATCH_DEGRADED.severity, Crashed(type(error).__name__), now, dag_id
    )


def rule_files(problems: Sequence[RuleProblem], now: datetime) -> list[Finding]:
    """Only a warning while the last good rules hold in full."""
    return [
        Finding(
            Kind.WATCH_DEGRADED,
            Severity.CRITICAL if p.lacks_secrets else Severity.WARNING,
            RuleFileBroken(p.message),
            now,
            subject=str(p.file),
        )
        for p in problems
    ]


def _finding(detail: Detail, since: datetime, subject: str) -> Finding:
    return Finding(Kind.WATCH_DEGRADED, Kind.WATCH_DEGRADED.severity, detail, since, subject=subject)
