"""Prints the mean ms per frame of the paper's mmdet and mmpose models, for `benchmarks.peers`.

It runs in OpenMMLab's Python 3.11 environment, so it must not import `fera_live` or use newer syntax.
"""

import sys
import time

import numpy as np

from engines.pose.openmmlab import PAPER_DETECTOR, PAPER_POSE, build_model


def main(sample_path: str) -> None:
    from mmdet.apis import inference_detector
    from mmengine.registry import init_default_scope
    from mmpose.apis import inference_topdown

    detector = build_model(PAPER_DETECTOR, None)
    pose = build_model(PAPER_POSE, None)
    # Random weights would pass thousands of boxes to NMS. This threshold passes none, which favours the baseline.
    detector.bbox_head.test_cfg.score_thr = 2
    times_s = []
    for image, boxes in zip(*np.load(sample_path).values()):
        start_s = time.perf_counter()
        init_default_scope("mmdet")
        inference_detector(detector, image)
        inference_topdown(pose, image, boxes)
        times_s.append(time.perf_counter() - start_s)
    print(1000 * np.mean(times_s[2:]))


if __name__ == "__main__":
    main(sys.argv[1])
