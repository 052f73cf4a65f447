"""The long simulation's plans, log and totals, with the watch left out."""

from collections import Counter

import pytest

from sla_gate_tests.simulation import __main__ as long_run
from sla_gate_tests.simulation.driver import Result
from sla_gate_tests.simulation.strategies import VERSIONS, draw_plan


def test_seeds_give_distinct_plans_on_every_version_and_give_them_again():
    plans = [draw_plan(seed, days=3, dags=1) for seed in range(2 * len(VERSIONS))]

    assert Counter(plan.version for plan in plans) == dict.fromkeys(VERSIONS, 2)
    assert len({plan.dags for plan in plans}) == len(plans)
    assert draw_plan(5, days=3, dags=1) == plans[5]


@pytest.fixture
def simulated(monkeypatch):
    """The version of each fleet that was run. The first one raises."""
    versions = []

    def simulate(plan):
        versions.append(plan.version)
        if len(versions) == 1:
            raise KeyError("load")
        return Result([])

    monkeypatch.setattr(long_run, "simulate", simulate)
    return versions


def test_a_run_outlasts_a_violation_and_goes_on_from_its_log(simulated, tmp_path, capsys):
    options = "--days", "2", "--log", str(tmp_path / "log")

    assert long_run.main(["0-1", *options])
    assert "Seed 0: exception: KeyError" in capsys.readouterr().out
    assert not long_run.main(["0-2", *options])
    assert simulated == [VERSIONS[seed] for seed in (0, 1, 0, 2)]

    capsys.readouterr()
    long_run.main(["--totals", options[-1]])
    assert "fleets: 3, days: 6," in capsys.readouterr().out
