"""DAGs for the contract tests, on Airflow 2 and 3. Those that need not run are paused."""

from datetime import datetime, timedelta, timezone

from airflow.exceptions import AirflowSkipException

try:
    from airflow.sdk import DAG, Asset, get_current_context, task
except ImportError:
    from airflow import DAG
    from airflow import Dataset as Asset
    from airflow.decorators import task
    from airflow.operators.python import get_current_context

SCHEDULES = {
    "contract_cron": "30 6 * * *",
    "contract_interval": timedelta(hours=2),
    "contract_data": [Asset("contract://orders")],
    "contract_once": "@once",
    "contract_wide": None,
}

for dag_id, schedule in SCHEDULES.items():
    with DAG(
        dag_id,
        schedule=schedule,
        start_date=datetime(2024, 1, 1, tzinfo=timezone.utc),
        catchup=False,
        tags=["finance"],
        max_active_runs=3,
        default_args={"owner": "ada", "retries": 2},
        is_paused_upon_creation=True,
    ):

        @task
        def render(tile):
            return tile

        @task(trigger_rule="all_done")
        def tidy():
            pass

        if dag_id == "contract_wide":
            # No such pool exists, so these never run.
            render.override(pool="missing").expand(tile=list(range(130)))
        else:
            render(0) >> tidy()

with DAG("contract_mapped", schedule=None, start_date=datetime(2024, 1, 1, tzinfo=timezone.utc)):

    @task(task_id="render", map_index_template="{{ region }}")
    def render_region(region):
        get_current_context()["region"] = region
        assert region == "north"

    render_region.expand(region=["north", "south"]) >> tidy.override(trigger_rule="all_success")()

with DAG("contract_skips", schedule=None, start_date=datetime(2024, 1, 1, tzinfo=timezone.utc)):

    @task
    def check():
        raise AirflowSkipException

    check() >> tidy.override(task_id="work", trigger_rule="all_success")()
