import numpy as np
import pytest
from detectors import fixed_detector


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps the tests out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KILN_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def blind(tmp_path):
    """A detector that finds nothing, so a saved picture is the decoded one."""
    return fixed_detector(tmp_path / "blind.onnx", [np.zeros((1, 7, 84))])
