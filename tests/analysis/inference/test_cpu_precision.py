"""OpenVINO's default precision differs by processor. A fake core reports each default."""

import pytest

from fera_live.analysis.inference import Normalisation
from fera_live.analysis.inference.openvino_backend import OpenVinoBackend, ov

HINT = "INFERENCE_PRECISION_HINT"


@pytest.mark.parametrize(("default", "expected"), [("f16", "f32"), ("bf16", "bf16"), ("f32", "f32")])
def test_cpu_backend_never_infers_in_f16(monkeypatch, toy_models, default, expected):
    precisions = []

    class FakeCore(ov.Core):
        def get_property(self, device, name):
            return getattr(ov.Type, default) if name == HINT else super().get_property(device, name)

        def compile_model(self, model, device, config):
            precisions.append(config.get(HINT, default))
            return super().compile_model(model, device, config)

    monkeypatch.setattr(ov, "Core", FakeCore)
    graph = (toy_models / "pose.onnx").read_bytes()
    OpenVinoBackend("cpu").load_crop_network(graph, (192, 256), Normalisation((0, 0, 0), (1, 1, 1), is_rgb=True))
    assert precisions == [expected]
