"""The last rule files that loaded: whole in memory, and without their secrets on disk."""

import logging
import os
import tempfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

from pydantic import TypeAdapter

from sla_gate.config.loader.assembly import Assembly
from sla_gate.config.loader.files import Files, Stamp, stamp
from sla_gate.config.loader.masked_copy import MaskedCopy
from sla_gate.config.problems import RuleProblem
from sla_gate.errors import UsageError
from sla_gate.humanize import join_names

_COPIES = TypeAdapter(dict[Path, MaskedCopy])
_log = logging.getLogger(__name__)


class LastGood:
    """One copy for each main file, with the files that it includes, so that they always fit together."""

    def __init__(self, home: Path, main: Path) -> None:
        self._file = home / "last-good-rules" / f"{sha256(os.fsencode(main)).hexdigest()[:16]}.json"
        self._copies: dict[Path, MaskedCopy] = {}
        self._whole: dict[Path, str] = {}  # the texts that this process has read, with their secrets

    def read(self) -> dict[Path, str]:
        self._copies = self._copies or self._stored()
        for path in self._copies.keys() - self._whole.keys():
            with suppress(UsageError):
                text = Files().text(path)
                if text and stamp(path) == self._copies[path].stamp:
                    self._whole[path] = text
        return {
            path: self._whole.get(path) or copy.with_placeholders() for path, copy in self._copies.items()
        }

    def write(self, assembly: Assembly, stamps: Mapping[Path, Stamp], broken: Collection[Path]) -> None:
        # A file that this process cannot load, for lack of a variable, may be in force in another.
        copies = {path: copy for path, copy in self._copies.items() if path in broken}
        for path, document in assembly.documents.items():
            if path is not None and path not in copies:
                copies[path] = MaskedCopy.of(document, assembly.files[path], stamps[path])
                self._whole[path] = document.text
        self._copies = copies
        if copies != self._stored():
            self._store()

    def with_lost_secrets(self, problem: RuleProblem) -> RuleProblem:
        """Such a problem goes to the channels of `airflow_down`: the team's own may not work."""
        copy = self._copies.get(problem.file)
        if not copy or not copy.names or problem.file in self._whole:
            return problem
        message = (
            f"{problem.message} That version lacks {join_names(list(copy.names.values()))}, because "
            "sla-gate never copies a secret. Fix the file. Alerts are kept until then."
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
