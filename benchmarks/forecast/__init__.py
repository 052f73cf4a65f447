"""Scores the `will_be_late` forecast on simulated runs.

Each of 7 shapes gives 40 random DAGs. A DAG has 30 runs of history, 30 scored runs, and a deadline of 1.2 to
2 times its median time from due to end. Durations are log-normal, with slow tries, retries, late starts and
sudden slowdowns. Tune on `--seeds tuning`: the published figures come from other seeds.
"""
