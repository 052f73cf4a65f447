"""Questions about a run's task graph."""

from collections.abc import Collection, Iterable, Sequence

from sla_gate.detect.which_runs import is_teardown
from sla_gate.model import Task, TaskGraph

_PASSES_FAILURE_ON = frozenset({"all_success", "none_failed", "none_failed_min_one_success"})
_WAITS_FOR_UPSTREAM = (None, "upstream_failed")


def parents_in(graph: TaskGraph) -> dict[str, list[str]]:
    parents: dict[str, list[str]] = {task_id: [] for task_id in graph}
    for task_id, node in graph.items():
        for child in node.downstream:
            parents.setdefault(child, []).append(task_id)
    return parents


def dooms_run(graph: TaskGraph, failed: Iterable[str]) -> bool:
    """Whether these failures reach a leaf that is no teardown. Airflow takes the run's state from those."""
    reached = {task_id for task_id in failed if not is_teardown(graph, task_id)}
    frontier = list(reached)
    while frontier:
        node = graph.get(frontier.pop())
        if node is None or all(is_teardown(graph, task_id) for task_id in node.downstream):
            return True
        for task_id in set(node.downstream) - reached:
            if task_id in graph and graph[task_id].trigger_rule in _PASSES_FAILURE_ON:
                reached.add(task_id)
                frontier.append(task_id)
    return False


def blockers(graph: TaskGraph, tasks: Sequence[Task], late: Collection[Task]) -> list[Task]:
    """The tasks, upstream of late ones that cannot start yet, that are themselves under way or failed."""
    upstream = parents_in(graph)
    unfinished = {task.task_id for task in tasks if not task.done}
    above: set[str] = set()
    frontier = list({task.task_id for task in late if task.state in _WAITS_FOR_UPSTREAM})
    while frontier:
        parents = unfinished.intersection(upstream.get(frontier.pop(), ())) - above
        above |= parents
        frontier.extend(parents)
    return [t for t in tasks if t.task_id in above and not t.done and t.state not in _WAITS_FOR_UPSTREAM]
