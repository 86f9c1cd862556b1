"""Compiling a kernel into object files that run without Numba: its loops, and an entry that Python can call."""

import importlib
import inspect
import re
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba.core import cgutils

from classtally._kernels import objects
from classtally._kernels.loading import ENTRY, SYMBOLS, target_machine
from classtally._kernels.objects import I64, POINTER

# Giving up the GIL can cost a thread its turn, which isn't worth it for less than this.
_MIN_ITEMS_WITHOUT_GIL = 2**14


def compile_kernel(module: str, name: str) -> tuple[list[bytes], bool]:
    """The object files, and whether they call something that only a process with Numba has."""
    was_disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, False  # kernels can't run as Python
    try:
        function = getattr(importlib.import_module(f"{__package__}.{module}"), name)
        *annotations, returned = inspect.get_annotations(function).values()
        signature = numba.int64(*map(objects.numba_type, annotations))
        compiled = numba.njit(signature, **objects.OPTIONS)(function).overloads[signature.args]
    finally:
        numba.config.DISABLE_JIT = was_disabled
    code, _ = compiled.library.serialize_using_object_code()[2]
    entry = target_machine().emit_object(llvm.parse_assembly(str(_entry(compiled, annotations, returned, name))))
    called = set(re.findall(r'^declare [^@]*@"?([\w.]+)', compiled.library.get_llvm_str(), re.MULTILINE))
    return [code, entry], any(not symbol.startswith("llvm.") and symbol not in SYMBOLS for symbol in called)


def _entry(compiled: Any, annotations: list[Any], returned: Any, name: str) -> Any:
    """A METH_FASTCALL function that checks and unpacks the arguments, and calls the kernel."""
    context, signature = compiled.target_context, compiled.signature
    module = context.create_module(ENTRY)
    function = ir.Function(module, ir.FunctionType(POINTER, [POINTER, POINTER, I64]), ENTRY)
    builder = ir.IRBuilder(function.append_basic_block())
    _, given, count = function.args

    def refuse_if(condition: Any, problem: str = "got an argument of the wrong type") -> None:
        with builder.if_then(condition, likely=False):
            message = context.insert_const_string(module, f"The kernel {name} {problem}. Please report this.")
            error = objects.symbol(builder, "classtally_error")
            objects.call(builder, "PyErr_SetString", ir.VoidType(), error, builder.bitcast(message, POINTER))
            builder.ret(POINTER(None))

    refuse_if(builder.icmp_signed("!=", count, I64(len(annotations))))
    arguments, items = [], I64(0)
    for position, annotation in enumerate(annotations):
        argument = objects.field(builder, given, 8 * position, POINTER)
        arguments.append(objects.unpack(context, builder, annotation, argument, refuse_if))
        if objects.tag_of(annotation) in ("column", "uint8"):
            items = builder.add(items, objects.array_size(builder, argument))

    thread = cgutils.alloca_once_value(builder, POINTER(None))
    is_long = builder.icmp_signed(">=", items, I64(_MIN_ITEMS_WITHOUT_GIL))
    with builder.if_then(is_long):
        builder.store(objects.call(builder, "PyEval_SaveThread", POINTER), thread)
    kernel = context.declare_function(module, compiled.fndesc)
    status, result = context.call_conv.call_function(builder, kernel, signature.return_type, signature.args, arguments)
    with builder.if_then(is_long):
        objects.call(builder, "PyEval_RestoreThread", ir.VoidType(), builder.load(thread))
    refuse_if(status.is_error, "went out of bounds, or got a record of the wrong types")
    builder.ret(
        builder.inttoptr(result, POINTER)
        if returned is object
        else objects.call(builder, "PyLong_FromLongLong", POINTER, result)
    )
    return module
