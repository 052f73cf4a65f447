"""Trials, summed up as Markdown tables."""

from collections.abc import Sequence
from statistics import median

from benchmarks.forecast.trials import Trial

RULES = ("forecast", "overrun", "projected", "either")
USEFUL_LEAD = 300
COLUMNS = ("Warnings", "Came true", "Misses warned of", "5 min or more ahead", "Median lead")


def scores(group: Sequence[Trial], rule: str) -> tuple[str, ...]:
    warned = [trial for trial in group if getattr(trial, rule) is not None]
    leads = [getattr(trial, rule) for trial in warned if trial.missed]
    misses = sum(trial.missed for trial in group)
    return (
        str(len(warned)),
        share(len(leads), len(warned)),
        share(len(leads), misses),
        share(sum(lead >= USEFUL_LEAD for lead in leads), misses),
        minutes(leads),
    )


def paired(group: Sequence[Trial], rule: str) -> tuple[str, ...]:
    pairs = [(t.forecast, getattr(t, rule)) for t in group if t.missed and t.forecast and getattr(t, rule)]
    return str(len(pairs)), minutes([ours for ours, _ in pairs]), minutes([plain for _, plain in pairs])


def share(part: int, whole: int) -> str:
    return f"{part / whole:.1%}" if whole else "-"


def minutes(leads: Sequence[float]) -> str:
    return f"{median(leads) / 60:.1f} min" if leads else "-"
