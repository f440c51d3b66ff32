"""The NMS plugins, which Kiln has as operators."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from .. import _core
from ._layers import AddedLayer, Facts, ITensor, Node
from ._logger import ILogger, Logger, logged
from ._subset import Object, refuse
from ._types import DataType, LayerType, PluginFieldType

_PLUGINS = ("EfficientNMS_TRT", "BatchedNMS_TRT", "BatchedNMSDynamic_TRT")


class PluginField(Object):
    name = ""
    data: Any = None
    type = PluginFieldType.FLOAT32

    def __init__(self, name: str, data: Any, type: PluginFieldType) -> None:
        self.name, self.data, self.type = name, data, type


class PluginFieldCollection(list[PluginField]):
    pass


class IPluginV2(Object):
    plugin_type = ""

    def __init__(self, plugin_type: str, fields: Iterable[PluginField]) -> None:
        self.plugin_type = plugin_type
        self._attributes: dict[str, Any] = {
            field.name: (float if field.type == PluginFieldType.FLOAT32 else int)(np.asarray(field.data).item())
            for field in fields
        }


class IPluginCreator(Object):
    name = ""
    plugin_version = "1"
    plugin_namespace = ""

    def __init__(self, name: str) -> None:
        self.name = name

    def create_plugin(self, name: str, field_collection: Iterable[PluginField]) -> IPluginV2:
        return IPluginV2(self.name, field_collection)


class IPluginRegistry(Object):
    def __init__(self, logger: ILogger) -> None:
        self._logger = logger

    @logged(None)
    def load_library(self, plugin_path: str | os.PathLike[str]) -> object:
        """For a library of Kiln's custom operators, which stays for the rest of the process."""
        _core.load_plugin(os.fspath(plugin_path))
        return self

    @property
    def plugin_creator_list(self) -> list[IPluginCreator]:
        return [IPluginCreator(name) for name in _PLUGINS]

    def get_plugin_creator(self, type: str, version: str, plugin_namespace: str = "") -> IPluginCreator:
        if type not in _PLUGINS or version != "1":
            refuse(f"version {version} of the plugin {type}")
        return IPluginCreator(type)


def get_plugin_registry() -> IPluginRegistry:
    return IPluginRegistry(Logger())


def init_libnvinfer_plugins(logger: object, namespace: str) -> bool:
    return True


class IPluginV2Layer(AddedLayer):
    def __init__(self, name: str, inputs: Sequence[ITensor], plugin: IPluginV2) -> None:
        super().__init__(LayerType.PLUGIN_V2, plugin.plugin_type, name, inputs, output_count=4)
        self._attributes = plugin._attributes

    def _output_facts(self, index: int) -> Facts:
        batch, real = self._operands[0].shape[0], self._operands[0]._facts()[0]
        is_efficient = self._op == "EfficientNMS_TRT"
        kept = self._attributes.get("max_output_boxes" if is_efficient else "keepTopK", 100)
        count_shape = (batch,) if self._op == "BatchedNMS_TRT" else (batch, 1)
        classes = DataType.INT32 if is_efficient else real
        return [
            (DataType.INT32, count_shape),
            (real, (batch, kept, 4)),
            (real, (batch, kept)),
            (classes, (batch, kept)),
        ][index]

    def _nodes(self, opset: int) -> list[Node]:
        return [Node(self._op, self._attributes)]
