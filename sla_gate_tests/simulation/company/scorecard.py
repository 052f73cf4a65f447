"""Holds the messages against the troubles that were put in. It shares no code with the product."""

from dataclasses import dataclass, field
from datetime import timedelta

from sla_gate_tests.simulation.checks import ALL_CLEARS, PAGES
from sla_gate_tests.simulation.plan import HOUR, MINUTE

BEFORE_IT_IS_TRUE = 30 * MINUTE  # a failed task may be sent while the rest of its run goes on
SETTLES_WITHIN = 3 * HOUR  # a backlog is worked off, and a recovery that flapping held back is sent
PAGES_ALLOWED = 2
POLL = MINUTE


@dataclass(frozen=True)
class Found:
    """How one trouble was reported."""

    trouble: str
    is_owed: bool  # the simulation went on for long enough
    after: timedelta | None  # the time to its first alert
    on_time: bool
    pages: list


@dataclass
class Scorecard:
    """A message is false if no trouble that was put in explains it. Each is counted, before any digest."""

    dags: int
    messages: int
    false: list = field(default_factory=list)
    troubles: list = field(default_factory=list)
    false_endings: list = field(default_factory=list)
    wrong_roots: list = field(default_factory=list)

    @property
    def false_criticals(self):
        return [one for one in self.false if one.critical]

    @property
    def missed(self):
        return [one for one in self.troubles if one.is_owed and not one.on_time]

    @property
    def most_pages(self):
        return max((len(one.pages) for one in self.troubles), default=0)

    def __str__(self):
        owed = sum(one.is_owed for one in self.troubles)
        lines = [
            f"{self.dags} DAGs, {self.messages} messages, of which {len(self.false)} false and "
            f"{len(self.false_criticals)} false and critical. Troubles found on time: "
            f"{owed - len(self.missed)} of {owed}. Most pages for one: {self.most_pages}. "
            f"False endings: {len(self.false_endings)}. Wrong roots: {len(self.wrong_roots)}."
        ]
        for one in self.troubles:
            when = "no alert" if one.after is None else f"alert after {one.after / MINUTE:.0f} min"
            lines.append(f"{'MISSED ' * (one in self.missed)}{one.trouble}: {when}, pages: {len(one.pages)}")
            lines += [f"  {page}" for page in one.pages if len(one.pages) > PAGES_ALLOWED]
        for name in ("false", "false_endings", "wrong_roots"):
            lines += [f"{name.replace('_', ' ')}: {one} {one.blames or ''}" for one in getattr(self, name)]
        return "\n  ".join(lines)


def score(company, troubles, sent):
    card, unexplained = Scorecard(len(company.scheduler.specs), len(sent)), list(sent)
    for trouble in troubles:
        if not (spells := trouble.spells()):
            continue
        about = _about(trouble, spells, unexplained)
        unexplained = [one for one in unexplained if one not in about]
        roots = {spell.dag for spell in spells} | {None}
        reports = [one for one in about if one.dag in roots and one.kind in trouble.kinds]
        since = min(spell.since for spell in spells)
        after = max(reports[0].at - since, timedelta()) if reports else None
        card.troubles.append(
            Found(
                str(trouble),
                since + trouble.owed_within < company.ends,
                after,
                after is not None and after <= trouble.owed_within,
                [one for one in about if one.event in PAGES],
            )
        )
        card.false_endings += [one for one in reports if _ends_falsely(one, spells)]
        card.wrong_roots += [one for one in about if any(root not in roots for _, root in one.blames)]
    card.false = unexplained
    card.wrong_roots += [
        one
        for one in unexplained
        if any(company.chain_of(effect) is not company.chain_of(root) for effect, root in one.blames)
    ]
    return card


def _about(trouble, spells, sent):
    """The messages of the incidents that were first sent while it, or its wake, lasted."""
    first = min(spell.since for spell in spells) - BEFORE_IT_IS_TRUE
    over = max(spell.until for spell in spells)
    struck = {trouble.company.chain_of(spell.dag) for spell in spells}
    reach = {dag.dag_id for chain in struck for dag in chain.dags}
    # A sensor on a run that never delivered goes on waiting, until it times out.
    runs = (run for dag_id in reach for run in trouble.scheduler.airflow.runs_of(dag_id))
    ends = (run.ended for run in runs if run.state == "failed" and first <= run.started <= over)
    last = max([over + SETTLES_WITHIN, *(end + POLL for end in ends)])
    incidents = {
        one.incident
        for one in sent
        if first <= one.at <= last and (one.dag in reach or (one.dag is None and one.kind in trouble.kinds))
    }
    return [one for one in sent if one.incident in incidents and one.at >= first]


def _ends_falsely(message, spells):
    return message.event in ALL_CLEARS and any(
        message.dag in (spell.dag, None) and spell.since + POLL <= message.at < spell.until
        for spell in spells
    )
