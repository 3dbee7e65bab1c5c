"""Parameters of the priority model: its feature weights and decision thresholds."""

from typing import Annotated

import msgspec

SIDE_FEATURES = ("movement", "rules", "early_arm")
NEITHER_FEATURES = ("base", "movement_level", "rules_level", "both_advance")
FEATURE_NAMES = (*SIDE_FEATURES, *NEITHER_FEATURES)


class PriorityModelParams(msgspec.Struct, frozen=True):
    weights: dict[str, float]
    # The abstention threshold, fitted so that 90% of the calls at or above it are correct.
    min_confidence: Annotated[float, msgspec.Meta(ge=0, le=1)] = msgspec.field(name="least_confidence")
    # A touch with more ensemble disagreement is flagged for review.
    max_disagreement: float = msgspec.field(name="most_disagreement")

    def __post_init__(self) -> None:
        if set(self.weights) != set(FEATURE_NAMES):
            raise ValueError(f"weights must have exactly the keys {', '.join(FEATURE_NAMES)}")

    def to_weight_vector(self) -> list[float]:
        return [self.weights[name] for name in FEATURE_NAMES]
