"""The last rule files that loaded: whole in memory, and without their secrets on disk."""

import logging
import os
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

from pydantic import TypeAdapter

from sla_gate.config.loader.assembly import Assembly
from sla_gate.config.loader.files import MAX_BYTES
from sla_gate.config.loader.masked_copy import MaskedCopy
from sla_gate.config.problems import RuleProblem
from sla_gate.humanize import join_names

_COPIES = TypeAdapter(dict[Path, MaskedCopy])
_log = logging.getLogger(__name__)


class LastGood:
    """One copy for each main file, with the files that it includes, so that they always fit together."""

    def __init__(self, home: Path, main: Path) -> None:
        self._file = home / "last-good-rules" / f"{sha256(os.fsencode(main)).hexdigest()[:16]}.json"
        self._copies: dict[Path, MaskedCopy] = {}
        self._texts: dict[Path, str] = {}
        self._lost: dict[Path, list[str]] = {}  # the secrets that a text lacks

    def read(self, environ: Mapping[str, str]) -> dict[Path, str]:
        self._copies = self._copies or self._stored()
        for path, copy in self._copies.items():
            if path not in self._texts or self._lost.get(path):
                latest = _latest_text(path)
                restored = (latest, []) if copy.is_of(latest) else copy.restore(latest, environ.values())
                self._texts[path], self._lost[path] = restored
        return {path: self._texts[path] for path in self._copies}

    def write(self, assembly: Assembly, broken: Collection[Path]) -> None:
        # A file that this process cannot load, for lack of a variable, may be in force in another.
        copies = {path: copy for path, copy in self._copies.items() if path in broken}
        for path, document in assembly.documents.items():
            if path is None or path in copies:
                continue
            if path in self._copies and self._copies[path].is_of(document.text):
                copies[path] = self._copies[path]
            else:
                copies[path] = MaskedCopy.of(document, assembly.files[path])
            self._texts[path], self._lost[path] = document.text, []
        self._copies = copies
        if copies != self._stored():
            self._store()

    def with_lost_secrets(self, problem: RuleProblem) -> RuleProblem:
        """Such a problem goes to the channels of `airflow_down`: the team's own channel may not work."""
        if not (lost := self._lost.get(problem.file)):
            return problem
        message = (
            f"{problem.message} sla-gate keeps no copy of a secret, and the file no longer has "
            f"{join_names(lost)}. Fix the file. Alerts are kept until then."
        )
        return replace(problem, message=message, channels=(), lacks_secrets=True)

    def _stored(self) -> dict[Path, MaskedCopy]:
        try:
            return _COPIES.validate_json(self._file.read_bytes())
        except (OSError, ValueError):
            return {}

    def _store(self) -> None:
        try:
            self._file.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._file.parent.mkdir(mode=0o700, exist_ok=True)
            content = _COPIES.dump_json(self._copies)
            with tempfile.NamedTemporaryFile(dir=self._file.parent, delete=False) as draft:
                draft.write(content)
            Path(draft.name).replace(self._file)
        except (OSError, ValueError) as error:  # a path that is not UTF-8 has no JSON form
            _log.info("Cannot keep a copy of the rules in %s: %s.", self._file.parent, error)


def _latest_text(path: Path) -> str:
    """Even if it is not UTF-8, which may be what broke it."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES).decode("utf-8-sig", errors="replace")
    except OSError:
        return ""
