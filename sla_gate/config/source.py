"""Settings that survive a broken rule file, for the watch and for the commands that people need on call."""

from collections.abc import Mapping
from pathlib import Path

from sla_gate.config.environment import DOTENV, Environment
from sla_gate.config.loader.assembly import assemble
from sla_gate.config.loader.fallback import Versions, assemble_with_fallback
from sla_gate.config.loader.files import Stamp, stamp
from sla_gate.config.loader.last_good import LastGood
from sla_gate.config.settings import Settings, build_settings, expected_rule_file, home_folder, rule_file


class SettingsSource:
    def __init__(self, path: Path | str | None = None, environ: Mapping[str, str] | None = None) -> None:
        self._path = path
        self._environment = Environment(environ)
        self._last_good: dict[Path, LastGood] = {}  # by main file
        self._stamps: dict[Path, Stamp] = {}

    def changes(self) -> dict[Path, Stamp]:
        """The files and folders that have changed since `load` read them. It opens none."""
        return {path: now for path, then in self._stamps.items() if (now := stamp(path)) != then}

    def load(self) -> Settings:
        """As `load_settings`, but a broken file gives way to its last good version, and is in `problems`."""
        self._stamps = {path: stamp(path) for path in (*self._stamps, DOTENV)}
        environ = self._environment.read()
        main = expected_rule_file(self._path, environ)
        last_good = self._last_good.setdefault(main, LastGood(home_folder(environ), main))
        versions = Versions(last_good.read(environ))
        versions.stamps |= {main: stamp(main), DOTENV: self._stamps[DOTENV]}
        self._stamps = versions.stamps
        if not versions.good and rule_file(self._path, environ) is None:
            return build_settings(assemble(None, environ, versions), environ)
        assembly, problems = assemble_with_fallback(main, environ, versions)
        settings = build_settings(assembly, environ, tuple(map(last_good.with_lost_secrets, problems)))
        last_good.write(assembly, [problem.file for problem in problems])
        return settings
