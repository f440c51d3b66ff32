"""rembg's own session code on the execution provider."""

import importlib
import importlib.util
import sys
import types

import numpy as np
import onnxruntime
import pytest
from detectors import EXAMPLE_PICTURE
from PIL import Image
from serving_models import model_of

from kilnrt import onnxruntime as provider

if importlib.util.find_spec("rembg") is None:
    pytest.skip("scripts/test-serving runs these", allow_module_level=True)


def test_it_gives_the_mask_that_the_cpu_provider_gives(tmp_path, monkeypatch):
    # Its packages import the matting and every other model's dependencies, which a session does not need.
    (folder,) = importlib.util.find_spec("rembg").submodule_search_locations
    for name, path in (("rembg", folder), ("rembg.sessions", f"{folder}/sessions")):
        monkeypatch.setitem(sys.modules, name, types.ModuleType(name))
        sys.modules[name].__path__ = [path]
    session_class = importlib.import_module("rembg.sessions.u2net_custom").U2netCustomSession

    monkeypatch.setenv("U2NET_HOME", str(tmp_path))
    (tmp_path / "u.onnx").write_bytes(
        model_of("""(float[1,3,320,320] x) => (float[1,8,320,320] y) <float[4] twice = {1,1,2,2}> {
        a = Conv<pads=[1,1,1,1]>(x, k)  b = MaxPool<kernel_shape=[2,2], strides=[2,2]>(a)
        c = Conv<pads=[2,2,2,2], dilations=[2,2]>(b, k2)  d = Resize<mode="linear">(c, , twice)
        e = Add(a, d)  y = Sigmoid(e) }""")
    )
    provider.register()
    strict = onnxruntime.SessionOptions()
    strict.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    masks = []
    for name, settings in ((provider.NAME, strict), ("CPUExecutionProvider", onnxruntime.SessionOptions())):
        session = session_class("u2net_custom", settings, model_path=str(tmp_path / "u.onnx"), providers=[name])
        assert session.inner_session.get_providers()[0] == name
        masks.append(np.asarray(session.predict(Image.open(EXAMPLE_PICTURE))[0], int))
    assert masks[1].std() > 10 and np.abs(masks[0] - masks[1]).max() <= 2
