"""The `--lamps` file (.json): each lamp's region, in fractions of the frame."""

from pathlib import Path

from fera_live.core.errors import InputError
from fera_live.core.piste_profile import LampRegions, Region, check_lamp_regions
from fera_live.formats.text import read_normalized_json


def read_lamp_regions(path: Path) -> LampRegions:
    parsed = read_normalized_json(path, dict[str, Region | None], "a set of lamp regions")
    regions = {name: region for name, region in parsed.items() if region}
    try:
        check_lamp_regions(regions)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error
    return regions
