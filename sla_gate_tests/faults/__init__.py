"""A seeded suite of faults against a real Airflow. `python -m sla_gate_tests.faults` runs all of it."""
