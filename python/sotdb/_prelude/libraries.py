"""What takes the place of a few functions of the array libraries; see ROLE_REPLACED in their tables."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

from sotdb._prelude.base import BUILTINS, MISSING, Function, partial

globals()["__builtins__"] = BUILTINS

Steps = Generator[Any, None, None]


class NativeGenerator:
    """A handle on a library's generator, whose items are not needed. Each of its methods is one opaque statement."""

    __slots__ = ("steps",)
    steps: Steps

    @staticmethod
    def start(function: Function, /, *arguments: Any, **keywords: Any) -> NativeGenerator:
        handle = NativeGenerator()
        handle.steps = function(*arguments, **keywords)
        return handle

    def advance(self) -> bool:
        """Whether the generator has yielded again."""
        return next(self.steps, MISSING) is not MISSING

    def throw(self, error: BaseException) -> bool:
        try:
            self.steps.throw(error)
        except StopIteration:
            return False
        return True


def follow_generator(function: Function, /, *arguments: Any, **keywords: Any) -> Steps:
    """For a generator that sets up and takes down a library's own state, around code that is to be recorded."""
    return follow_steps(None, function, arguments, keywords)


def follow_attention_choice(function: Function, /, *arguments: Any, **keywords: Any) -> Steps:
    """As `follow_generator`, for `sdpa_kernel`, which yields an empty dict."""
    return follow_steps({}, function, arguments, keywords)


def follow_steps(item: Any, function: Function, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Steps:
    handle = NativeGenerator.start(function, *arguments, **keywords)
    has_yielded = handle.advance()
    while has_yielded:
        try:
            yield item
        except BaseException as error:
            has_yielded = handle.throw(error)
        else:
            has_yielded = handle.advance()


def call_while_compiling(compiler: Any, function: Function, /, *arguments: Any, **keywords: Any) -> Any:
    """Makes a native call in which torch.compiler.is_compiling() is true."""
    before, compiler._is_compiling_flag = compiler._is_compiling_flag, True
    try:
        return function(*arguments, **keywords)
    finally:
        compiler._is_compiling_flag = before


def follow_checkpoint(steps: Function, function: Function, /, *arguments: Any, **keywords: Any) -> Steps:
    """The backward pass runs `function` again, natively. It must then take the branches that it takes now."""
    compiler = steps.__globals__["torch"].compiler
    if compiler.is_compiling():
        function = partial(call_while_compiling, compiler, function)
    return follow_generator(steps, function, *arguments, **keywords)


def call_opaquely(function: Function, /, *arguments: Any, **keywords: Any) -> Any:
    """One opaque statement."""
    return function(*arguments, **keywords)


def initialize_opaquely(initializer: Function, /, *arguments: Any, **keywords: Any) -> None:
    """An `__init__` needs a frame, which holds the new instance meanwhile."""
    call_opaquely(initializer, *arguments, **keywords)


def choose_native_dispatcher(question: Function, /) -> bool:
    """On this answer, torch 2.14 calls a custom operator as it does any other, and not by a shortcut with no name."""
    return True


def run_checkpoint(checkpoint: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """The reentrant kind calls its function from beneath C. The other has a wrapper that only keeps Dynamo away."""
    if keywords.get("use_reentrant") is False:
        return checkpoint.__wrapped__(*arguments, **keywords)
    return call_opaquely(checkpoint, *arguments, **keywords)
