"""The record of one simulated fleet, and the sums of many. A log holds one record a line, as JSON."""

import json
from collections import Counter

from sla_gate_tests.simulation.plan import START


def record_of(seed, plan, result, cpu_seconds):
    events = [*plan.events, *(event for dag in plan.dags for event in dag.events)]
    counts = {
        "Simulated": {
            "fleets": 1,
            "days": plan.days,
            "days with an event": len({(event.start - START).days for event in events} & {*range(plan.days)}),
            "DAG-days": plan.days * len(plan.dags),
            "passes": result.passes,
            "kills during a pass": result.crashes,
            "messages": len(result.sent),
            "alerts owed": len(result.owed),
            "violations": len(result.violations),
            "s of CPU": round(cpu_seconds, 2),
        },
        "Fleets by version": {plan.version: 1},
        "Fleets by number of DAGs": {len(plan.dags): 1},
        "Fleets by number of hosts": {plan.hosts: 1},
        "Events": Counter(type(event).__name__ for event in events),
        "Alerts owed": Counter(result.owed),
    }
    record = {"seed": seed, "counts": counts, "violations": [str(one) for one in result.violations]}
    return record | {"plan": repr(plan)} if result.violations else record


def append(log, record):
    with log.open("a") as file:
        file.write(json.dumps(record) + "\n")


def read(logs):
    """By seed. A seed that ran again counts once, with its last result."""
    records = (json.loads(line) for log in logs for line in log.read_text().splitlines())
    return {record["seed"]: record for record in records}


def summary(records):
    sums = {}
    for record in records:
        for heading, counts in record["counts"].items():
            sums.setdefault(heading, Counter()).update({str(name): n for name, n in counts.items()})
    lines = [
        f"{heading}: " + ", ".join(f"{name}: {count:,.0f}" for name, count in counts.items())
        for heading, counts in sums.items()
    ]
    lines += [f"Seed {record['seed']}: {one}" for record in records for one in record["violations"]]
    return "\n".join(lines)
