"""The release that is reported, and an error that names what lies outside the subset."""

import enum
import sys
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

_Self = TypeVar("_Self")


class UnsupportedError(AttributeError, NotImplementedError):
    """A part of TensorRT's API that Kiln lacks. It is an AttributeError, so `hasattr` tells what there is."""


def refuse(what: str) -> NoReturn:
    raise UnsupportedError(f"kilnrt.tensorrt does not support {what}; Kiln's docs/from-tensorrt.md lists what it does")


def release() -> int:
    """The major number of the package's `__version__`, which a script may set."""
    version = sys.modules[__name__.rpartition(".")[0]].__version__
    major = str(version).strip().partition(".")[0]
    if major not in ("7", "8", "9", "10"):
        raise ValueError(
            f"kilnrt.tensorrt stands in for TensorRT 7 to 10, and not for {version!r}: "
            "set __version__ or KILN_TENSORRT_VERSION to a release such as '10.3.0'"
        )
    return int(major)


class _Removed:
    """A member that is gone from release 10 on. Scripts tell the releases apart by such members."""

    def __init__(self, member: Any) -> None:
        self._member = member

    def __get__(self, instance: object, owner: type) -> Any:
        if release() >= 10:
            raise AttributeError
        return self._member.__get__(instance, owner) if hasattr(self._member, "__get__") else self._member


def removed_in_10(names: str) -> Callable[[type[_Self]], type[_Self]]:
    def decorate(cls: type[_Self]) -> type[_Self]:
        for name in names.split():
            setattr(cls, name, _Removed(vars(cls)[name]))
        return cls

    return decorate


class Object:
    """Takes assignments only to what its class declares, so that no setting is lost in silence."""

    def __getattr__(self, name: str) -> Any:
        is_removed = isinstance(vars(type(self)).get(name), _Removed)
        refuse(f"{type(self).__name__}.{name}" + " as release 10, which removed it" * is_removed)

    def __setattr__(self, name: str, value: object) -> None:
        is_ours = type(self).__module__.startswith(__package__ or "")
        if is_ours and not name.startswith("_") and not hasattr(type(self), name):
            self.__getattr__(name)
        super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if not name.startswith("_")]

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """Frees nothing: scripts go on using objects after their block."""


class _EnumType(enum.EnumMeta):
    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        members = cls.__dict__.get("_member_map_", {})
        return members[name] if name in members else refuse(f"{cls.__name__}.{name}")


class Enum(enum.IntEnum, metaclass=_EnumType):
    def __str__(self) -> str:
        return f"{type(self).__name__}.{self.name}"

    def __format__(self, specification: str) -> str:
        return format(str(self), specification)
