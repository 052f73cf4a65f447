"""The argument that picks DAGs, as a rule's `match` does."""

from typing import Any

import click

from sla_gate.model import Kind

kind_option = click.option(
    "--kind",
    type=click.Choice([kind.value for kind in Kind]),
    help="Only this kind of incident. [every kind]",
)


class DagPattern(click.ParamType[str]):
    name = "pattern"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        from sla_gate.config.rules.matching import parse_pattern

        return parse_pattern(value)
