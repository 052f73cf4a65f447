"""`watch_degraded`: one of the DAG's `sla-gate:` tags cannot be used."""

from collections.abc import Iterator
from dataclasses import dataclass

from sla_gate.detect.context import DagContext
from sla_gate.model import Detail, Fact, Finding, Kind, Severity


@dataclass(frozen=True)
class BadTags(Detail, tag="bad_tags"):
    problems: tuple[str, ...]

    def summary(self, finding: Finding) -> str:
        return f"{finding.dag_id} has a tag that sla-gate cannot use. Its other rules still hold."

    def facts(self, finding: Finding) -> Iterator[Fact]:
        return (Fact("Why", problem) for problem in self.problems)

    def ending(self, finding: Finding) -> str:
        return f"The tags of {finding.dag_id} are in force again."


def detect(context: DagContext) -> None:
    if context.rule.tag_problems and context.dag.active:
        # No rule can make this more than a warning, or switch it off.
        detail, since = BadTags(context.rule.tag_problems), context.watched_since
        context.evaluation.findings.append(
            Finding(Kind.WATCH_DEGRADED, Severity.WARNING, detail, since, context.dag_id, "tags")
        )
