"""Marks: what is remembered of each bad run, so that it is counted once and nothing is sent twice.

Their text is stored. A change to it would announce old runs again.
"""

from collections.abc import Container

from sla_gate.model import Finding, Severity

ANNOUNCED = "announced"  # it was the subject of a message, and not only counted
DIAGNOSED = "diagnosed"  # its late diagnosis has been sent


def mark(finding: Finding, *about: str) -> str:
    return " ".join((f"{finding.dag_id} {finding.kind.value} {finding.subject} {finding.dedup_key}", *about))


def marks(finding: Finding) -> list[str]:
    """Every mark that the questions below may look for."""
    if finding.dedup_key is None:
        return []
    return [mark(finding), *(mark(finding, word) for word in (*Severity, *_gate_and_sequel(finding)))]


def is_new(finding: Finding, seen: Container[str]) -> bool:
    return mark(finding) not in seen


def is_worse(finding: Finding, seen: Container[str]) -> bool:
    """Whether a run that was counted as a warning has become critical."""
    return (
        finding.severity is Severity.CRITICAL
        and mark(finding, Severity.WARNING) in seen
        and mark(finding, Severity.CRITICAL) not in seen
    )


def is_sequel(finding: Finding, seen: Container[str]) -> bool:
    return finding.sequel is not None and mark(finding, finding.sequel) not in seen


def must_be_sent(finding: Finding, seen: Container[str]) -> bool:
    """The gate's verdict is sent even if the watch has already counted the run."""
    return finding.notify_now and (mark(finding, ANNOUNCED) not in seen or is_sequel(finding, seen))


def is_news(finding: Finding, seen: Container[str]) -> bool:
    """Whether the finding may open an incident."""
    return is_new(finding, seen) or is_worse(finding, seen) or must_be_sent(finding, seen)


def marks_to_keep(finding: Finding, seen: Container[str]) -> set[str]:
    """Once the finding has been dealt with."""
    noted = is_worse(finding, seen) or (is_new(finding, seen) and finding.severity is Severity.WARNING)
    about = [finding.severity] if noted else []
    return {mark(finding), *(mark(finding, word) for word in (*about, *_gate_and_sequel(finding)))}


def _gate_and_sequel(finding: Finding) -> list[str]:
    return [word for word in (ANNOUNCED if finding.notify_now else None, finding.sequel) if word]
