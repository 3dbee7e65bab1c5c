"""The real photographs behind the composited lamps, split by venue."""

import json
from functools import lru_cache
from pathlib import Path

import cv2

from fera_live.core.types import Array

# Only the benchmark reads these.
TEST_VENUES = frozenset(
    {"lima-gp-foil", "japan-green-hall-foil", "riyadh-2024", "club-gym-sabre", "web-club-orange-hall", "grey-hall"}
)
MIXED_VENUES = "web-photos"  # may show a test venue, so it is in neither split
MAX_PER_VENUE = 40


def list_photos(stills_directory: Path, is_test: bool) -> list[Path]:
    """The fencing stills of one split, evenly thinned per venue. Training also gets photos of other sports."""
    by_venue: dict[str, list[Path]] = {}
    for line in (stills_directory / "fencing/labels.jsonl").read_text().splitlines():
        row = json.loads(line)
        if row["group"] != MIXED_VENUES and (row["group"] in TEST_VENUES) == is_test:
            by_venue.setdefault(row["group"], []).append(stills_directory / "fencing" / row["file"])
    photos = [path for paths in by_venue.values() for path in paths[:: -(-len(paths) // MAX_PER_VENUE)]]
    return photos if is_test else photos + sorted((stills_directory / "people/images").iterdir())[::12]


@lru_cache(1024)
def read_photo(path: Path) -> Array:
    image = cv2.imread(str(path))
    if image is None:
        raise ValueError(f"{path}: is not an image")
    return image
