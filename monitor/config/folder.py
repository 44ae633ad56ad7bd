"""This module reads a folder of config files, such as one for each team."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path

from monitor.config.document import models_in, read_yaml, validated
from monitor.config.schema import BrokenFile, Config, Need
from monitor.config.values import as_text
from monitor.errors import UsageError

_OF_A_MODEL = ("score", "scores", "source", "labels", "time")  # these resemble shared keys


@dataclass
class Folder:
    """Each file adds models. Any other top-level key is shared by all, and stands in one file."""

    path: Path
    needs: Collection[Need]
    _shared: dict[object, object] = field(default_factory=dict)
    _shared_by: dict[object, Path] = field(default_factory=dict)
    _own: dict[Path, dict[object, object]] = field(default_factory=dict)
    _edited_at: dict[Path, float] = field(default_factory=dict)
    _faults: dict[Path, str] = field(default_factory=dict)

    def config(self) -> Config:
        files = list(filter(_is_a_config_file, sorted(self.path.iterdir())))
        for file in files:
            self._read(file)
        self._refuse_shared_names()
        for file in [file for file in self._own if file not in self._faults]:
            self._try(file)
        sound = [file for file in self._own if file not in self._faults]
        if not sound:
            faults = dict.fromkeys(self._faults.values())
            raise UsageError("\n".join(faults) or f"no .yaml file in {self.path} has any models")
        models = {name: model for file in sound for name, model in self._models(file).items()}
        config = self._validated({"models": models}, self.path)
        for file in sound:
            for name in self._names(file):
                config.origins.files[name] = file.absolute(), self._edited_at[file]
        with_keys = {*self._own, *self._shared_by.values()}
        config.origins.empty.extend(file.absolute() for file in files if file not in with_keys)
        for key, file in self._shared_by.items():
            config.origins.shared_keys[key] = file.absolute()
        for file, fault in self._faults.items():
            config.origins.broken[file.name] = BrokenFile(self._names(file), fault)
        return config

    def _read(self, file: Path) -> None:
        try:
            document = read_yaml(file) or {}
            if not isinstance(document, dict):
                raise UsageError(f"{file} is not a valid config: expected keys and values")
        except UsageError as error:
            # Going on without a shared key, such as the store, would be wrong for every model.
            if _may_have_shared_keys(file):
                raise
            self._faults[file] = str(error)
            return
        self._edited_at[file] = file.stat().st_mtime
        for key, value in document.items():
            if not _is_shared(key):
                if value is not None:
                    self._own.setdefault(file, {})[key] = value
            elif (first := self._shared_by.setdefault(key, file)) != file:
                raise UsageError(f"both {first} and {file} set {key}; keep it in one of them")
            else:
                self._shared[key] = value

    def _refuse_shared_names(self) -> None:
        claims = defaultdict[str, list[Path]](list)
        for file in self._own:
            for name in self._names(file):
                claims[name].append(file)
        for name, files in claims.items():
            if files[1:]:
                both = " and ".join(map(str, files))
                fault = f"{both} each have a model {name!r}, so none of these files is used"
                self._faults |= dict.fromkeys(files, fault)

    def _try(self, file: Path) -> None:
        try:
            self._validated(self._own[file], file)
        except UsageError as error:
            for line in str(error).splitlines()[1:]:
                if first := self._shared_by.get(re.split("[.:]", line.strip())[0]):
                    raise UsageError(f"{first} is not a valid config:\n{line}") from None
            self._faults[file] = str(error)

    def _validated(self, own: dict[object, object], name: Path) -> Config:
        return validated(self._shared | own, self.path.absolute(), self.needs, name)

    def _models(self, file: Path) -> dict[object, object]:
        return models_in(self._own.get(file))

    def _names(self, file: Path) -> list[str]:
        return [str(as_text(name)) for name in self._models(file)]


def _is_a_config_file(file: Path) -> bool:
    is_hidden = file.name.startswith(".")
    return file.suffix.lower() in (".yaml", ".yml") and not (is_hidden or file.is_dir())


def _may_have_shared_keys(file: Path) -> bool:
    """Looks in broken YAML for a shared key at the margin, or for the store anywhere."""
    try:
        text = file.read_text("ascii", errors="ignore").replace("\0", "")
    except OSError:
        return True
    at_the_margin = re.findall(r"""(?m)^["']?(\w+)["']? *:""", text)
    return any(map(_is_shared, at_the_margin)) or bool(re.search(r"(?im)^[^#\w]*store *[:=]", text))


def _is_shared(key: object) -> bool:
    """Says whether a top-level key is one for all models, or a misspelling of one."""
    meant = get_close_matches(str(key).lower(), Config.model_fields, n=1, cutoff=0.7)
    return meant not in ([], ["models"]) and key not in _OF_A_MODEL
