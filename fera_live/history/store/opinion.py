"""The video reviewer's stored output for an incident: its prediction and its saliency."""

from msgspec import Struct, field


class ReviewerOpinion(Struct, frozen=True):
    predicted_class: str = field(name="lean")
    confidence: float
    is_confident: bool = field(name="sure")
    disagreement: float
    probabilities: dict[str, float] = field(name="chances")


class Saliency(Struct, frozen=True):
    """Spatial and temporal attribution. Times are on the source video's clock."""

    key_frame_s: float = field(name="key_s")
    box: tuple[float, ...]  # region of `heatmap`: x1, y1, x2, y2 in fractions of the frame
    heatmap: list[list[int]] = field(name="heat")  # Grad-CAM on the key frame, from 0 to 100
    times_s: list[float]
    attention: list[float]  # one weight for each of `times_s`, summing to 1
