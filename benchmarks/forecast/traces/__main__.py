"""Prints the scores as Markdown tables: `python -m benchmarks.forecast.traces FOLDER`."""

from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path
from statistics import mean, median

from benchmarks.forecast.scores import COLUMNS, RULES, paired, scores, share
from benchmarks.forecast.traces import files, forecasts
from benchmarks.forecast.traces.limits import Limited, limited
from benchmarks.results import print_table

STRETCHES = (2, 3, 10)


def main() -> None:
    parser = ArgumentParser(description="Score `sla: auto` and the forecast on real durations.")
    parser.add_argument("folder", type=Path, help="holds bitcoin_ci_jobs.csv and julia_ci_jobs.csv")
    parser.add_argument("--half", choices=("first", "second"), default="second", help="tune on the first")
    options = parser.parse_args()
    folder, second = options.folder, options.half == "second"
    for name in ("bitcoin_ci_jobs.csv", "julia_ci_jobs.csv"):
        if not (folder / name).is_file():
            parser.error(
                f"{folder} has no {name}; benchmarks/forecast/traces/__init__.py says how to make it."
            )
    whole = files.bitcoin_runs(folder)
    sources = {
        "Bitcoin Core, whole runs": [[run for run, _ in whole]],
        "Bitcoin Core, jobs": files.bitcoin_jobs(folder),
        "Julia, jobs": files.julia_jobs(folder),
    }
    rows = []
    for name, series in sources.items():
        middle = files.middle([run for runs in series for run in runs])
        scored = [one for runs in series for one in limited(runs) if (one.start >= middle) == second]
        rows += [(name, rule, str(len(scored)), *_limit_scores(scored, rule)) for rule in ("auto", "plain")]
    print_table(("Data", "Rule", "Runs", "Alerts", *(f"Caught at {n} times" for n in STRETCHES)), rows)
    print("\nIn brackets: the median time of the alert, as a multiple of the run's own length.")

    half = whole[len(whole) // 2 :] if second else whole[: len(whole) // 2]
    trials = list(forecasts.trials(whole, half))
    misses, readings = sum(trial.missed for trial in trials), mean(trial.readings for trial in trials)
    print(f"\nForecast: {len(trials)} deadlines, {misses} misses, {readings:.1f} readings a run.")
    print_table(("Rule", *COLUMNS), [(rule, *scores(trials, rule)) for rule in RULES])
    print_table(
        ("Plain rule", "Misses that both warned of", "Forecast's lead", "Plain rule's lead"),
        [(rule, *paired(trials, rule)) for rule in RULES[1:]],
    )


def _limit_scores(runs: Sequence[Limited], rule: str) -> list[str]:
    """A stretched run is one slow run among usual ones: the limits stay as they were."""
    ratios = [getattr(run, rule) / run.took for run in runs if run.took]
    alerts = sum(ratio < 1 for ratio in ratios)
    cells = [f"{alerts} ({alerts / len(runs):.2%})"]
    for stretch in STRETCHES:
        caught = [ratio for ratio in ratios if ratio < stretch]
        cells.append(share(len(caught), len(runs)) + (f" ({median(caught):.1f})" if caught else ""))
    return cells


if __name__ == "__main__":
    main()
