"""Prints the scores as Markdown tables."""

from argparse import ArgumentParser
from statistics import mean

from benchmarks.forecast.scores import COLUMNS, RULES, paired, scores
from benchmarks.forecast.shapes import SHAPES
from benchmarks.forecast.trials import trials
from benchmarks.results import print_table

SEEDS = {"tuning": range(40), "scoring": range(1000, 1040)}


def main() -> None:
    parser = ArgumentParser(description="Score the forecast on simulated runs.")
    parser.add_argument("--seeds", choices=SEEDS, default="scoring")
    seeds = SEEDS[parser.parse_args().seeds]
    by_shape = {
        shape.__name__.replace("_", " "): [trial for seed in seeds for trial in trials(shape, seed)]
        for shape in SHAPES
    }
    everything = [trial for group in by_shape.values() for trial in group]
    readings = [trial.readings for trial in everything]
    print(
        f"Simulated data: {len(everything)} runs, {sum(t.missed for t in everything)} misses, "
        f"{mean(readings):.1f} readings a run (most: {max(readings)}).\n"
    )
    print_table(("Rule", *COLUMNS), [(rule, *scores(everything, rule)) for rule in RULES])
    print_table(
        ("Shape", "Misses", *COLUMNS, "Overrun's lead", "Readings a run"),
        [
            (
                name,
                str(sum(trial.missed for trial in group)),
                *scores(group, "forecast"),
                scores(group, "overrun")[-1],
                f"{mean(trial.readings for trial in group):.1f}",
            )
            for name, group in by_shape.items()
        ],
    )
    print_table(
        ("Plain rule", "Misses that both warned of", "Forecast's lead", "Plain rule's lead"),
        [(rule, *paired(everything, rule)) for rule in RULES[1:]],
    )


if __name__ == "__main__":
    main()
