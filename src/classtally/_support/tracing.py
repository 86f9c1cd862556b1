"""Keeping `torch.compile` out, which would spend seconds on code that it can't compile."""

import functools
from collections.abc import Callable
from sys import modules
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def untraced(function: Function) -> Function:
    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if "torch._dynamo" in modules and modules["torch"].compiler.is_dynamo_compiling():
            return modules["torch"].compiler.disable(function)(*arguments, **keywords)
        return function(*arguments, **keywords)

    return cast(Function, call)
