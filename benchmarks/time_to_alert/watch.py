"""The watch's scenarios: a deadline, and a deadline with the scheduler dead."""

import math
import time

from benchmarks.time_to_alert.samples import PATIENCE_SECONDS, Series, dag_ids, moments
from benchmarks.time_to_alert.stage import LIMIT_SECONDS, OURS, Stage, sleep_until, staged

SENDERS = {OURS: OURS, "sync": "Deadline Alerts, sync", "async": "Deadline Alerts, async"}
FINISH_WITHIN = {"match": "late_*", "finish_within": f"{LIMIT_SECONDS}s"}
SETTLING_SECONDS = 12


def deadline(samples: int) -> list[Series]:
    """At a slow pace, which must not delay a deadline."""
    dags = dag_ids("late", samples)
    with staged(dags, poll_every="30s") as stage:
        stage.set_rules(FINISH_WITHIN)
        stage.airflow.start("triggerer")
        deadlines = moments(dags, start=time.time() + samples + 30 + SETTLING_SECONDS, apart=6)
        _start_late_runs(stage, deadlines, pause=0.8)
        sleep_until(max(deadlines.values()) + PATIENCE_SECONDS)
        return _late_alerts(stage, "Deadline passes", deadlines)


def dead_scheduler(samples: int) -> list[Series]:
    """`finish_within` until the outage is reported, which inhibits it; after that, a clock `deadline`."""
    early, by_clock, grace = dag_ids("late", samples), dag_ids("lateclock", samples), 60
    with staged([*early, *by_clock], grace=f"{grace}s") as stage:
        stage.airflow.start("triggerer")
        stage.airflow.stop("scheduler")
        died = time.time()
        deadlines = moments(early, start=died + SETTLING_SECONDS, apart=2)
        # Airflow takes up to 30 s to call its scheduler unhealthy, and the watch a while to see it.
        minute = math.ceil((died + 30 + grace + 10) / 60) * 60
        at = time.strftime("%H:%M", time.gmtime(minute))
        stage.set_rules(FINISH_WITHIN, {"match": "lateclock_*", "deadline": {"at": at}})
        on_the_minute = dict.fromkeys(by_clock, float(minute))
        _start_late_runs(stage, deadlines | on_the_minute, pause=0)
        sleep_until(minute + PATIENCE_SECONDS)
        reported_at = stage.sink.arrivals[OURS, "airflow_down", None]
        assert reported_at < minute
        unreported = [at for dag, at in deadlines.items() if (OURS, "late", dag) not in stage.sink.arrivals]
        print(f"The outage was reported {reported_at - died:.2f} s after the scheduler died.", end=" ")
        print(f"Limits without an alert passed at {[round(at - died, 2) for at in unreported]} s.\n")
        return [
            *_late_alerts(stage, "Deadline passes, scheduler dead", deadlines),
            *_late_alerts(stage, "Clock deadline of many DAGs, outage already reported", on_the_minute),
        ]


def _start_late_runs(stage: Stage, deadlines: dict[str, float], pause: float) -> None:
    """Both sides count the same limit from the same date, so they have the same deadline."""
    for dag_id, at in deadlines.items():
        stage.start_run(dag_id, due=at - LIMIT_SECONDS, fails_at=at + LIMIT_SECONDS)
        time.sleep(pause)


def _late_alerts(stage: Stage, event: str, deadlines: dict[str, float]) -> list[Series]:
    return [
        Series(event, name, len(deadlines), stage.sink.delays(sender, "late", deadlines))
        for sender, name in SENDERS.items()
    ]
