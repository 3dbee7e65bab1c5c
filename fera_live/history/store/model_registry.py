"""The models that `learn` has adopted, stored as `learnt/WEAPON/VERSION-KIND`.

The files of one `learn` run share a version number. The highest version of each kind is the active model.
"""

import re
from pathlib import Path

import msgspec

from fera_live.analysis.referee.priority_params import PriorityModelParams
from fera_live.core.errors import InputError, StorageError
from fera_live.core.fencing import Weapon
from fera_live.core.files import write_atomically
from fera_live.formats.text import read_json

PRIORITY_MODEL_FILE = "weighing.json"
REVIEWER_FILE = "reviewer.safetensors"
FILE_NAME_PATTERN = re.compile(rf"(\d+)-({re.escape(PRIORITY_MODEL_FILE)}|{re.escape(REVIEWER_FILE)})")
FORMAT_VERSION = 1


class FittedPriorityModel(msgspec.Struct, frozen=True):
    params: PriorityModelParams = msgspec.field(name="weighing")
    bout_ids: frozenset[int] = msgspec.field(name="bouts")  # the bouts in its training set
    version: int = FORMAT_VERSION


class ModelRegistry:
    """One weapon's adopted models. A `kind` is `PRIORITY_MODEL_FILE` or `REVIEWER_FILE`."""

    def __init__(self, store_directory: Path, weapon: Weapon) -> None:
        self.directory = store_directory / "learnt" / weapon
        # `search` also matches `undone-` files, so their version numbers are never reused.
        matches = (FILE_NAME_PATTERN.search(path.name) for path in self.directory.glob("*"))
        self._next_version = 1 + max((int(match[1]) for match in matches if match), default=0)

    def get_latest_path(self, kind: str) -> Path | None:
        return next((path for _, file_kind, path in reversed(self._list_files()) if file_kind == kind), None)

    def load_priority_model(self) -> FittedPriorityModel | None:
        path = self.get_latest_path(PRIORITY_MODEL_FILE)
        if not path:
            return None
        model = read_json(path, FittedPriorityModel, "a priority model written by `learn`")
        if model.version > FORMAT_VERSION:
            raise InputError(
                f"{path}: was written by a later fera-live (format version {model.version}, supported {FORMAT_VERSION})"
            )
        return model

    def adopt_model(self, kind: str, content: bytes) -> None:
        write_atomically(self.directory / f"{self._next_version}-{kind}", content)

    def undo_adoption(self) -> list[Path]:
        """Add the prefix `undone-` to the files of the highest version, and return their new paths."""
        files = self._list_files()
        moved_paths = []
        for version, _, path in files:
            if version == files[-1][0]:
                try:
                    moved_paths.append(path.replace(path.with_name(f"undone-{path.name}")))
                except OSError as error:
                    raise StorageError(f"{path}: cannot be renamed ({error.strerror})") from error
        return moved_paths

    def _list_files(self) -> list[tuple[int, str, Path]]:
        """Return the version, kind and path of each adopted file, in ascending order."""
        matches = ((FILE_NAME_PATTERN.fullmatch(path.name), path) for path in self.directory.glob("*"))
        return sorted((int(match[1]), match[2], path) for match, path in matches if match)
