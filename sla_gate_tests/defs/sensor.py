"""Runs the sensor as Dagster's daemon would."""

import dagster as dg


def tick(defs, instance, cursor=None):
    with dg.build_sensor_context(instance=instance, cursor=cursor, definitions=defs) as context:
        return defs.resolve_sensor_def("airflow_watch").evaluate_tick(context)
