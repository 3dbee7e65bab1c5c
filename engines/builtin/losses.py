"""The losses of the pose model and the detector. `maps` is the decoder's output, and `centres` is (2, cells)."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from engines.builtin.networks import STRIDE, compute_soft_argmax, decode_boxes, split_joint_maps
from engines.builtin.scenes import LIMBS, MIRRORED_JOINTS
from fera_live.core.skeleton import JOINT_COUNT

TARGET_SIGMA = 0.6 * STRIDE  # of the Gaussian target heatmap, in pixels
SCORE_SIGMA = 0.08  # as a fraction of the stature: a joint with this error has a target score of 0.6
JOINT_WEIGHTS = torch.tensor([0.7, 0.15, 0.15, 0.15, 0.15, 1, 1, 1.2, 1.2, 1.5, 1.5, 1, 1, 1, 1, 1, 1])
SIDE_PRIOR_WEIGHT = 4.0
SIDE_SIGNS = torch.tensor([0.0] + [1, -1] * (JOINT_COUNT // 2))
LIMB_MEMBERSHIP = torch.tensor([[joint in limb for joint in range(JOINT_COUNT)] for limb in LIMBS]).float()


def compute_pose_loss(maps: Tensor, centres: Tensor, xy: Tensor, is_absent: Tensor, stature: Tensor) -> Tensor:
    """Return heatmap cross-entropy, plus L1 loss on the offsets, plus binary cross-entropy on the scores.

    Left and right labels are unreliable in a side view, so each group in LIMBS takes the assignment with the lower
    loss. A prior breaks near-ties: "left" is the limb on the image's right, as for someone facing the camera.
    """
    heatmaps, x, y, quality = split_joint_maps(maps, centres)
    negative_log_probability = -heatmaps.log_softmax(2)

    def compute_position_loss(xy: Tensor) -> Tensor:
        true_x, true_y = xy.nan_to_num().split(1, 2)
        target = (((centres[0] - true_x) ** 2 + (centres[1] - true_y) ** 2) / (-2 * TARGET_SIGMA**2)).softmax(2)
        offset_error = ((x - true_x).abs() + (y - true_y).abs()) / STRIDE
        return (target * (negative_log_probability + 1.5 * offset_error)).sum(2) * xy[..., 0].isfinite() * JOINT_WEIGHTS

    direct_loss = compute_position_loss(xy)
    swapped_loss = compute_position_loss(xy[:, MIRRORED_JOINTS])
    with torch.no_grad():
        side_prior = ((xy - xy.nanmean(1, keepdim=True))[..., 0].nan_to_num() * SIDE_SIGNS / stature).float()
        swap_gain = direct_loss - swapped_loss - 2 * SIDE_PRIOR_WEIGHT * side_prior
        should_swap = (swap_gain @ LIMB_MEMBERSHIP.T > 0).float() @ LIMB_MEMBERSHIP > 0
    xy = torch.where(should_swap[..., None], xy[:, MIRRORED_JOINTS], xy)
    is_absent = torch.where(should_swap, is_absent[:, MIRRORED_JOINTS], is_absent)

    *coordinates, logit = compute_soft_argmax(heatmaps.detach(), x.detach(), y.detach(), quality)
    error = (torch.cat(coordinates, 2) - xy).norm(dim=2) / (SCORE_SIGMA * stature)
    score_loss = cross_entropy(logit[..., 0], (-0.5 * error**2).exp().nan_to_num().float(), reduction="none")
    position_loss = torch.where(should_swap, swapped_loss, direct_loss)
    return (position_loss + score_loss * (is_absent | xy[..., 0].isfinite())).mean()


def compute_detector_loss(maps: Tensor, centres: Tensor, boxes: Tensor, is_confident: Tensor) -> Tensor:
    """Return IoU loss on the cells near a box's centre, plus quality focal loss with the IoU as the score's target.

    Cells inside a box whose `is_confident` is false are ignored.
    """
    predicted_boxes, logit = decode_boxes(maps, centres)
    box_centres = (boxes[..., :2] + boxes[..., 2:]) / 2
    half_sizes = (boxes[..., 2:] - boxes[..., :2]) / 2
    offsets = (centres.T[None, :, None] - box_centres[:, None]).abs()  # (images, cells, boxes, 2)
    off_centre = (offsets / (0.45 * half_sizes).clamp(min=0.6 * STRIDE)[:, None]).amax(3)
    centre_distance, box_index = off_centre.masked_fill(~is_confident[:, None], 9).min(2)
    is_positive = centre_distance <= 1
    is_ignored = ((offsets < 0.7 * half_sizes[:, None]).all(3) & ~is_confident[:, None]).any(2) & ~is_positive
    predicted = predicted_boxes[is_positive]
    expected = boxes.gather(1, box_index[..., None].expand(-1, -1, 4))[is_positive]
    intersection = (
        (predicted[:, 2:].minimum(expected[:, 2:]) - predicted[:, :2].maximum(expected[:, :2])).clamp(min=0).prod(1)
    )
    areas = [(corners[:, 2:] - corners[:, :2]).prod(1) for corners in (predicted, expected)]
    iou = intersection / (areas[0] + areas[1] - intersection)
    weight = areas[1] ** -0.25  # large boxes have more positive cells, and would otherwise dominate
    target = torch.zeros_like(centre_distance).masked_scatter(is_positive, iou.detach())
    score_loss = cross_entropy(logit[..., 0], target, reduction="none") * (logit[..., 0].sigmoid() - target) ** 2
    box_loss = 2 * ((1 - iou) * weight).sum() / weight.sum()
    return score_loss[~is_ignored].sum() / is_positive.sum().clamp(min=1) + box_loss
