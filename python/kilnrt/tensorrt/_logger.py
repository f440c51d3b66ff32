"""Loggers, and TensorRT's way of failing: a message in the log, and None or False."""

import functools
import logging
import sys
import traceback
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from .._messages import Error, sink
from ._subset import Enum, Object

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_Failure = TypeVar("_Failure")


class Severity(Enum):
    INTERNAL_ERROR = 0
    ERROR = 1
    WARNING = 2
    INFO = 3
    VERBOSE = 4


_SEVERITIES = {logging.DEBUG: Severity.VERBOSE, logging.INFO: Severity.INFO, logging.WARNING: Severity.WARNING}


class ILogger(Object):
    """For subclasses, which define log()."""

    INTERNAL_ERROR, ERROR, WARNING, INFO, VERBOSE = Severity
    Severity = Severity

    def log(self, severity: Any, msg: str) -> None:
        raise NotImplementedError("a subclass of ILogger must define log()")


class Logger(ILogger):
    min_severity = Severity.WARNING

    def __init__(self, min_severity: Severity = Severity.WARNING) -> None:
        self.min_severity = min_severity

    def log(self, severity: Severity, msg: str) -> None:
        if severity <= self.min_severity:
            print(f"[Kiln] [{'FEWIV'[severity]}] {msg}", file=sys.stderr)


def forgiving(logger: ILogger, callback: Callable[..., Any]) -> Callable[..., Any]:
    """TensorRT prints a callback's exception and goes on with None, and some calibrators end their batches with one."""

    def call(*arguments: object) -> Any:
        try:
            return callback(*arguments)
        except Exception:
            logger.log(Severity.ERROR, f"a callback raised an exception:\n{traceback.format_exc()}")
            return None

    return call


def logged(
    failure: _Failure,
) -> Callable[[Callable[_Arguments, _Result]], Callable[_Arguments, _Result | _Failure]]:
    """For methods of an object with a `_logger`, which gets the library's messages and any Error."""

    def decorate(method: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result | _Failure]:
        @functools.wraps(method)
        def call(*arguments: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result | _Failure:
            logger: ILogger = vars(arguments[0])["_logger"]
            token = sink.set(lambda level, message: logger.log(_SEVERITIES[level], message))
            try:
                return method(*arguments, **keywords)
            except Error as error:
                logger.log(Severity.ERROR, str(error))
                return failure
            finally:
                sink.reset(token)

        return call

    return decorate
