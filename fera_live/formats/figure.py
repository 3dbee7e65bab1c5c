"""Validates and writes the `--plot` output file."""

from pathlib import Path
from typing import TYPE_CHECKING

from fera_live.core.errors import InputError, translate_write_errors

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURE_SUFFIXES = (".png", ".svg", ".pdf")


def check_figure_path(path: Path) -> None:
    """Require an image suffix and an existing directory. The suffix check also prevents overwriting an input."""
    if path.suffix.lower() not in FIGURE_SUFFIXES:
        raise InputError(f"{path}: --plot takes an output file name, which must end in {', '.join(FIGURE_SUFFIXES)}")
    if not path.parent.is_dir():
        raise InputError(f"{path}: cannot be written (no such directory)")


def save_figure(figure: Figure, path: Path) -> None:
    from matplotlib import rc_context

    # "none" keeps SVG text searchable and editable.
    with translate_write_errors(path), rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, dpi=110)
