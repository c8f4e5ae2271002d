"""Paddle SOT's reasons as breaks and fallbacks, in the words that its adapter gives the real ones."""

from typing import Any

from paddle.jit.sot.utils import exceptions

from sotdb._forecast.table import Break
from sotdb.adapters import paddle_events


def _as_break(event: dict[str, Any], **more: Any) -> Break:
    return Break(
        event["reason"],
        event.get("message", ""),
        event.get("detail"),
        event=event["event"],
        hint=event.get("hint"),
        **more,
    )


def broken(reason: Any, opname: str = "", **more: Any) -> Break:
    """`reason` is one of Paddle's own. Unlike its exceptions, making one is not noted anywhere."""
    return _as_break(paddle_events.break_event(type(reason).__name__, reason.reason_str, opname), **more)


def branch(subject: Any, opname: str = "") -> Break:
    return _as_break(paddle_events.branch_event(opname), subject=subject)


def data_read(subject: Any, text: str = "") -> Break:
    return broken(exceptions.DataDependencyOperationBreak(text), subject=subject)


def unsupported(text: str) -> Break:
    return broken(exceptions.UnsupportedOperationBreak(reason_str=text))


def unknown_iterator(variable: type) -> Break:
    return broken(exceptions.UnsupportedIteratorBreak(f"Can not simulate iterator of {variable}."))


def skipped(text: str, **more: Any) -> Break:
    """A FallbackError: the frame runs eagerly, and to its callers that is a break."""
    return _as_break(paddle_events.frame_skipped(text), skips_frame=True, **more)


def raised(error: object) -> Break:
    """Paddle finds no handler on this Python, so the exception ends the translation of the outermost frame."""
    return _as_break(paddle_events.uncaught_exception(type(error).__name__), skips_frame=True)
