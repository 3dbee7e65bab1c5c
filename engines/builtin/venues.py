"""The train, validation and test split by venue. The venue of each clip and still is model-labelled."""

# Each held-out venue's clip names and groups of stills.
TEST_VENUES = {
    "a convention hall": ("epee-6282c9", "epee-851a76"),
    "a hall with red pistes": ("sabre-4cc2ae", "sabre-512776", "sabre-cbb6ba", "sabre-f5d14a"),
    "a club's salle": ("sabre-579648",),
    "a club's gym": ("club-gym-sabre",),
    "Cancún": ("sabre-00dd48",),
    "a stage with a lilac piste": ("sabre-7bab2a",),
    "Tokyo 2020": ("tokyo-2020",),
}
LEAKED_GROUPS = ("foil-013fc4", "tissot-dark-stage")  # in no split: their venues also appear in training photos
VALIDATION_GROUP = "london-2012"  # inspected during training, so its scores are not reported as held out
HELD_OUT_GROUPS = frozenset(name for names in TEST_VENUES.values() for name in names)


def is_training_group(name: str) -> bool:
    return name not in HELD_OUT_GROUPS and name not in (VALIDATION_GROUP, *LEAKED_GROUPS)
