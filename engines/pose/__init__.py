"""Exports mmdet and mmpose checkpoints to ONNX. It runs in a separate environment, and must not import `fera_live`."""
