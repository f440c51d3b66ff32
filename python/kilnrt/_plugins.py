"""Libraries of custom operators."""

import os

from . import _core
from ._options import FilePath


def load_plugin(path: FilePath) -> list[str]:
    """Loads a shared library of custom operators for the rest of the process, and returns their names."""
    return _core.load_plugin(os.fspath(path))
