"""The move network's training loss over all the windows of a batch."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, one_hot, pad, softplus

from fera_live.analysis.moves.windows import CONTEXT_STEPS, WindowConfig, build_spans
from fera_live.core.fencing import MOVES
from fera_live.learning.evaluation.labelled_sequence import MIN_ANNOTATED_FRACTION
from fera_live.learning.moves.dataset import NO_BLADE, MotionBatch

MAX_WINDOW_STEPS = WindowConfig().lengths[-1]
_ALL_SPANS = build_spans(range(CONTEXT_STEPS), WindowConfig().lengths).reshape(-1, 2)
WINDOWS = torch.from_numpy(_ALL_SPANS[_ALL_SPANS[:, 1] <= CONTEXT_STEPS])
# A window's soft target rises from 0 to 1 over this range of IoU with a label, so that NMS finds the move's boundaries.
IOU_RAMP = (0.3, 0.8)
WEAK_LABEL_LENGTHS = (4, 17)  # the shortest and longest window, in steps, that can be a weak label's positive
PEAK_WEIGHT = 0.1
WEAK_LABEL_SHARPNESS = 0.4  # the inverse temperature of softmax pooling
WEAK_LABEL_WEIGHT = 3.0  # compensates for weak labels having no term in the dense loss


def compute_window_loss(
    logits: Tensor, visible: Tensor, batch: MotionBatch, move_weights: Tensor, blade_weight: float
) -> Tensor:
    """Return FERA's weighted move and blade losses (section 4.4) on every window, plus a multiple-instance peak loss.

    `logits` has shape (samples, len(WINDOWS), 17), `visible` (samples, CONTEXT_STEPS), and `move_weights` (12,).
    """
    move_logits = logits[..., : len(MOVES)]
    blade_logits = logits[..., len(MOVES) :]
    label_moves = torch.from_numpy(batch.moves)
    is_weak = torch.from_numpy(batch.is_weak)[:, None]
    is_complete = _average_over_windows(visible[..., None]) == 1
    is_annotated = is_complete & (
        _average_over_windows(torch.from_numpy(batch.annotation_mask).float()) >= MIN_ANNOTATED_FRACTION
    )
    soft_targets, is_inside = _compute_overlaps(torch.from_numpy(batch.spans).float())
    targets = ((soft_targets * ~is_weak) @ one_hot(label_moves, len(MOVES)).float()).clamp(max=1)

    weights = is_annotated * move_weights
    window_count = is_complete.sum().clamp(min=1)
    dense_loss = binary_cross_entropy_with_logits(move_logits, targets, weights, reduction="sum") / window_count

    # Only the highest logits decide the output: one negative window makes a false positive, one positive a detection.
    false_peaks = move_logits.masked_fill(~is_annotated | (targets > 0), -30).max(1).values
    size = WINDOWS.diff()
    is_positive = is_complete & torch.where(
        is_weak, is_inside & (WEAK_LABEL_LENGTHS[0] <= size) & (size <= WEAK_LABEL_LENGTHS[1]), soft_targets > 0.7
    )
    candidates = move_logits.gather(2, label_moves[:, None].expand_as(is_positive))
    # A weak label's highest-scoring window may be noise, so its pooling is softer and spreads the gradient.
    sharpness = torch.where(is_weak, WEAK_LABEL_SHARPNESS, 10.0)
    pooling_weights = (candidates.detach() * sharpness).masked_fill(~is_positive, -1e3).softmax(1)
    miss_loss = softplus(-(pooling_weights * candidates).sum(1)) * is_positive.any(1) * move_weights[label_moves]
    miss_loss = miss_loss * torch.where(is_weak[:, 0], WEAK_LABEL_WEIGHT, 1.0)
    peak_loss = ((softplus(false_peaks) * move_weights).sum() + miss_loss.sum()) / len(move_logits)

    blade_targets = torch.from_numpy(batch.blades)[:, WINDOWS.sum(1) // 2].masked_fill(~is_complete[..., 0], NO_BLADE)
    # The blade line is defined only during a move, so each window is weighted by its highest move target.
    blade_weights = targets.amax(-1)
    blade_loss = (cross_entropy(blade_logits.transpose(1, 2), blade_targets, reduction="none") * blade_weights).sum()
    return dense_loss + PEAK_WEIGHT * peak_loss + blade_weight * blade_loss / window_count


def _average_over_windows(flags: Tensor) -> Tensor:
    """Average `flags`, shape (samples, CONTEXT_STEPS, n), over each window, to shape (samples, windows, n)."""
    total = pad(flags.cumsum(1), (0, 0, 1, 0))
    return (total[:, WINDOWS[:, 1]] - total[:, WINDOWS[:, 0]]) / WINDOWS.diff()


def _compute_overlaps(label_spans: Tensor) -> tuple[Tensor, Tensor]:
    """Return the soft targets, and whether 80% of the window is inside the label, each (samples, windows, labels)."""
    start, stop = WINDOWS.split(1, dim=1)
    size = stop - start
    label_start, label_stop = label_spans[:, None].unbind(-1)
    intersection = (label_stop.minimum(stop) - label_start.maximum(start)).clamp(min=0)
    # A wait or an extended arm can be longer than every window. Capping the label's length lets its pieces match.
    iou = intersection / (size + (label_stop - label_start).clamp(max=MAX_WINDOW_STEPS) - intersection)
    return ((iou - IOU_RAMP[0]) / (IOU_RAMP[1] - IOU_RAMP[0])).clamp(0, 1), intersection >= 0.8 * size
