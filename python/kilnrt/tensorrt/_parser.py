"""Reads an ONNX model into a network."""

import os
from collections.abc import Callable
from typing import Any

from .. import _core
from .._messages import Error
from ._logger import ILogger, logged
from ._network import INetworkDefinition
from ._subset import Object, release
from ._types import OnnxParserFlag


class ParserError(Object):
    def __init__(self, description: str, node: int = -1) -> None:
        self._description, self._node = description, node

    def desc(self) -> str:
        return self._description

    def node(self) -> int:
        return self._node

    def __repr__(self) -> str:
        return self._description


class OnnxParser(Object):
    flags = 1  # has no effect

    def __init__(self, network: INetworkDefinition, logger: ILogger) -> None:
        self._network, self._logger = network, logger
        self._errors: list[ParserError] = []

    def parse(self, model: Any, path: str | None = None) -> bool:
        """`path` is the model's file, beside which its external weights lie."""
        file = None if path is None else os.fspath(path)
        return self._read(lambda: _core.Model.parse(bytes(memoryview(model)), file, release()))

    def parse_from_file(self, model: str | os.PathLike[str]) -> bool:
        return self._read(lambda: _core.Model.load(os.fspath(model), release()))

    @logged(False)
    def _read(self, read: Callable[[], _core.Model]) -> bool:
        try:
            model = read()
            errors = [ParserError(*fault) for fault in model.faults()]
            if not errors:
                self._network._adopt(model)
                return True
        except Error as error:
            errors = [ParserError(str(error))]
        self._errors += errors
        raise Error("\n".join(map(str, errors)))

    @property
    def num_errors(self) -> int:
        return len(self._errors)

    def get_error(self, index: int) -> ParserError:
        return self._errors[index]

    def clear_errors(self) -> None:
        self._errors.clear()

    def set_flag(self, flag: OnnxParserFlag) -> None:
        self.flags |= 1 << flag

    def clear_flag(self, flag: OnnxParserFlag) -> None:
        self.flags &= ~(1 << flag)

    def get_flag(self, flag: OnnxParserFlag) -> bool:
        return bool(self.flags >> flag & 1)
