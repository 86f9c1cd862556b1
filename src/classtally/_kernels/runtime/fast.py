"""The fast way: compiling a kernel into object files that run without Numba, with an entry that Python can call."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from classtally._kernels.runtime import objects
from classtally._kernels.runtime.emitting import I64, POINTER, call, symbol
from classtally._kernels.runtime.functions import Subroutine, annotations_of, compiling
from classtally._kernels.runtime.linking import target_machine
from classtally._kernels.runtime.symbols import ENTRY, SYMBOLS, define_symbols

_OPTIONS = {
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "no_rewrites": True,
    "_nrt": False,
    "error_model": "numpy",
}


class MachineCode(NamedTuple):
    objects: list[bytes]
    needs_numba: bool  # it calls something that only a process with Numba has, and so can't be cached


class _Unoptimised(JITCodeLibrary):  # type: ignore[misc]
    """A subroutine's code, which is optimised and turned into machine code once, as a part of its kernel."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        # Numba links this code into the kernel, and asks its engine only for the global that holds the environment.
        stub = self.create_ir_module("environment")
        for variable in self._final_module.global_variables:
            if "NumbaEnv" in variable.name:
                ir.GlobalVariable(stub, POINTER, variable.name).initializer = POINTER(None)
        self._codegen._engine.add_module(llvm.parse_assembly(str(stub)))
        self._codegen._engine.finalize_object()
        self._finalized = True


class _SubroutineCompiler(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        self.state.library = _Unoptimised(self.state.targetctx.codegen(), "subroutine")
        return super().define_pipelines()


def _jit(marked: Subroutine) -> Any:
    options = _OPTIONS | {"pipeline_class": _SubroutineCompiler, "forceinline": marked.is_inlined}
    dispatcher = numba.njit(**options)(marked.function)
    typed = dispatcher.get_call_template  # it would compile again for each constant that it is called with
    dispatcher.get_call_template = lambda arguments, keywords: typed(tuple(map(types.unliteral, arguments)), keywords)
    return dispatcher


def compile_kernel(function: Callable[..., int]) -> MachineCode:
    define_symbols()
    annotations = annotations_of(function)
    signature = numba.int64(*map(objects.numba_type, annotations))
    with compiling(_jit):
        compiled = numba.njit(signature, **_OPTIONS)(function).overloads[signature.args]
    code, _ = compiled.library.serialize_using_object_code()[2]
    entry = target_machine().emit_object(llvm.parse_assembly(str(_entry(compiled, annotations, function.__name__))))
    # LLVM ends the process if it can't link, so what can be checked is checked before.
    if code[:2] != entry[:2]:  # the mark of this system's format
        raise RuntimeError("Numba gave no object file")
    if compiled.fndesc.mangled_name.encode() + b"\0" not in code:
        raise RuntimeError("Numba's object file lacks the kernel's symbol")
    called = set(re.findall(r'^declare [^@]*@"?([\w.]+)', compiled.library.get_llvm_str(), re.MULTILINE))
    foreign = [name for name in called if not name.startswith("llvm.") and name not in SYMBOLS]
    if not all(map(llvm.address_of_symbol, foreign)):
        raise RuntimeError("the kernel calls a function that isn't there")
    return MachineCode([code, entry], needs_numba=bool(foreign))


def _entry(compiled: Any, annotations: list[Any], name: str) -> Any:
    """A METH_FASTCALL function that checks and unpacks the arguments, and calls the kernel."""
    context = compiled.target_context
    signature = compiled.signature
    module = context.create_module(ENTRY)
    function = ir.Function(module, ir.FunctionType(POINTER, [POINTER, POINTER, I64]), ENTRY)
    builder = ir.IRBuilder(function.append_basic_block())
    _, items, count = function.args

    def refuse_if(condition: Any, problem: str = "got an argument of the wrong type") -> None:
        with builder.if_then(condition, likely=False):
            message = context.insert_const_string(module, f"The kernel {name} {problem}. Please report this.")
            error = symbol(builder, "classtally_error")
            call(builder, "PyErr_SetString", ir.VoidType(), error, builder.bitcast(message, POINTER))
            builder.ret(POINTER(None))

    refuse_if(builder.icmp_signed("!=", count, I64(len(annotations))))
    arguments, is_long = objects.unpack_all(context, builder, annotations, items, refuse_if)
    thread = objects.release_gil(builder, is_long)
    kernel = context.declare_function(module, compiled.fndesc)
    status, result = context.call_conv.call_function(builder, kernel, signature.return_type, signature.args, arguments)
    objects.restore_gil(builder, thread)
    refuse_if(status.is_error, "went out of bounds, or got a record of the wrong types")
    builder.ret(call(builder, "PyLong_FromLongLong", POINTER, result))
    return module
