"""How kernels see their arguments: arrays as buffers, and named tuples as records whose fields are read on demand.

Numba's own arrays would do, but take several times as long to pass and to compile.
"""

import contextlib
import operator
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    models,
    register_model,
    type_callable,
)

Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS = dict.fromkeys(("no_cpython_wrapper", "no_cfunc_wrapper", "no_rewrites"), True)
OPTIONS |= {"_nrt": False, "error_model": "numpy"}  # type: ignore[dict-item]
I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
POINTER = I8.as_pointer()
# Typed loosely, because inside a kernel these are casts between machine types.
u8, u32, u64, i16, i32, i64, f64 = cast(Any, (np.uint8, np.uint32, np.uint64, np.int16, np.int32, np.int64, np.float64))

# Where the fields lie in PyArrayObject and PyArray_Descr. They are part of NumPy 2's stable ABI.
_HEAD = object.__basicsize__
DATA, NDIM, SHAPE, STRIDES, _, _DESCR, FLAGS = range(_HEAD, _HEAD + 56, 8)
_KIND, _ITEMSIZE = _HEAD + 8, _HEAD + 24
C_CONTIGUOUS = 1


class _Unoptimised(JITCodeLibrary):  # type: ignore[misc]
    """A helper's code, which is optimised and turned into machine code once, as a part of its kernel."""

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


class _HelperCompiler(Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        self.state.library = _Unoptimised(self.state.targetctx.codegen(), "helper")
        return super().define_pipelines()


def helper(function: Function, *, inline: bool = False) -> Function:
    """Make a function that kernels can call."""
    dispatcher = numba.njit(pipeline_class=_HelperCompiler, forceinline=inline, **OPTIONS)(function)
    typed = dispatcher.get_call_template  # it would compile again for each constant that it is called with
    dispatcher.get_call_template = lambda arguments, keywords: typed(tuple(map(types.unliteral, arguments)), keywords)
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """A helper for a step of a few nanoseconds, to which a call would add as many."""
    return helper(function, inline=True)


def instruction(define: Callable[..., tuple[Any, Callable[..., Any]]]) -> Any:
    """Make a helper from LLVM steps. `define` takes a context and types, and gives a signature and an emitter."""
    return intrinsic(prefer_literal=True)(define)


class BufferType(types.Type):  # type: ignore[misc]
    """Items at an address. Indices never wrap around, and are checked under NUMBA_BOUNDSCHECK."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Buffer({dtype})")


class ObjectType(types.Type):  # type: ignore[misc]
    """A borrowed reference to a column, or to a named tuple of the class `record`."""

    def __init__(self, record: Any = None) -> None:
        self.record = record
        super().__init__(f"Object({record and record.__name__})")


register_model(ObjectType)(models.OpaqueModel)
register_model(BufferType)(
    lambda manager, kind: models.StructModel(
        manager, kind, [("data", types.CPointer(kind.dtype)), ("size", types.int64)]
    )
)


def tag_of(annotation: Any) -> str | None:
    return getattr(annotation, "__metadata__", [None])[0]


def numba_type(annotation: Any) -> Any:
    if tag := tag_of(annotation):
        return ObjectType() if tag == "column" else BufferType(getattr(types, tag))
    return {int: types.int64, float: types.float64, object: types.int64}.get(annotation) or ObjectType(annotation)


def field(builder: Any, address: Any, offset: Any, kind: Any) -> Any:
    place = builder.gep(address, [I64(offset) if isinstance(offset, int) else offset])
    return builder.load(builder.bitcast(place, kind.as_pointer()), align=1)


def call(builder: Any, name: str, returned: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(returned, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def symbol(builder: Any, name: str) -> Any:
    return builder.module.globals.get(name) or ir.GlobalVariable(builder.module, I8, name)


def is_given(builder: Any, value: Any) -> Any:
    return builder.icmp_unsigned("!=", value, symbol(builder, "classtally_none"))


def type_code(kind: str, itemsize: int) -> int:
    return 256 * itemsize + ord(kind)


def array_type(builder: Any, array: Any) -> Any:
    """The `type_code` of an array."""
    descr = field(builder, array, _DESCR, POINTER)
    kind = builder.zext(field(builder, descr, _KIND, I8), I64)
    return builder.add(builder.mul(field(builder, descr, _ITEMSIZE, I64), I64(256)), kind)


def array_size(builder: Any, array: Any) -> Any:
    size = cgutils.alloca_once_value(builder, I64(0))
    with builder.if_then(is_given(builder, array)):
        builder.store(I64(1), size)
        shape = field(builder, array, SHAPE, POINTER)
        with loop(builder, builder.sext(field(builder, array, NDIM, I32), I64)) as axis:
            builder.store(builder.mul(builder.load(size), field(builder, shape, builder.mul(axis, I64(8)), I64)), size)
    return builder.load(size)


@contextlib.contextmanager
def loop(builder: Any, count: Any) -> Iterator[Any]:
    """A loop that LLVM leaves as it is. Unrolling every small one would double the time of compiling."""
    with cgutils.for_range(builder, count) as steps:
        yield steps.index
        last_block = builder.block
    hints = builder.module.add_metadata(["llvm.loop.disable_nonforced"])
    identity = ir.MDValue(builder.module, [], str(len(builder.module.metadata)))
    identity.operands = (identity, hints)
    last_block.terminator.set_metadata("llvm.loop", identity)


def make_buffer(context: Any, builder: Any, kind: BufferType, address: Any, size: Any) -> Any:
    buffer = cgutils.create_struct_proxy(kind)(context, builder)
    buffer.data, buffer.size = builder.bitcast(address, buffer.data.type), size
    return buffer._getvalue()


def unpack(context: Any, builder: Any, annotation: Any, value: Any, refuse_if: Callable[[Any], None]) -> Any:
    """A Python object as a kernel sees it. It allocates nothing, so it needs no GIL."""
    kind = numba_type(annotation)
    if annotation is int:
        return call(builder, "PyLong_AsLongLong", I64, value)
    if annotation is float:
        return call(builder, "PyFloat_AsDouble", ir.DoubleType(), value)
    if not tag_of(annotation):
        return builder.ptrtoint(value, I64) if annotation is object else value
    address = cgutils.alloca_once_value(builder, POINTER(None))
    with builder.if_then(is_given(builder, value)):
        python_type = field(builder, value, _HEAD - 8, POINTER)
        refuse_if(builder.icmp_unsigned("!=", python_type, symbol(builder, "classtally_ndarray")))
        if isinstance(kind, BufferType):
            dtype = np.dtype(tag_of(annotation))
            refuse_if(builder.icmp_signed("!=", array_type(builder, value), I64(type_code(dtype.kind, dtype.itemsize))))
            refuse_if(cgutils.is_null(builder, builder.and_(field(builder, value, FLAGS, I32), I32(C_CONTIGUOUS))))
            builder.store(field(builder, value, DATA, POINTER), address)
    if isinstance(kind, BufferType):
        return make_buffer(context, builder, kind, builder.load(address), array_size(builder, value))
    return value


@infer_getattr
class _RecordFields(AttributeTemplate):  # type: ignore[misc]
    key = ObjectType

    def generic_resolve(self, kind: ObjectType, name: str) -> Any:
        annotation = kind.record.__annotations__.get(name) if kind.record else None
        return annotation and numba_type(annotation)


def _read_field(context: Any, builder: Any, kind: ObjectType, record: Any, name: str) -> Any:
    def refuse_if(condition: Any) -> None:
        with builder.if_then(condition, likely=False):
            context.call_conv.return_user_exc(builder, TypeError)

    item = cgutils.alloca_once_value(builder, record)  # the arrays of an absent record are absent
    with builder.if_then(is_given(builder, record)):
        builder.store(field(builder, record, tuple.__basicsize__ + 8 * kind.record._fields.index(name), POINTER), item)
    return unpack(context, builder, kind.record.__annotations__[name], builder.load(item), refuse_if)


def item_address(context: Any, builder: Any, buffer: Any, index: Any, count: Any = I64(1)) -> Any:  # noqa: B008
    """The address of `buffer[index]`, from which `count` items are about to be used."""
    if context.enable_boundscheck:
        size = builder.extract_value(buffer, 1)
        beyond = [builder.icmp_unsigned(">", value, size) for value in (index, count, builder.add(index, count))]
        with builder.if_then(builder.or_(builder.or_(*beyond[:2]), beyond[2]), likely=False):
            context.call_conv.return_user_exc(builder, IndexError)
    return builder.gep(builder.extract_value(buffer, 0), [index], inbounds=True)


def _item(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return item_address(
        context, builder, arguments[0], context.cast(builder, arguments[1], signature.args[1], types.int64)
    )


def _get(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_item(context, builder, signature, arguments))


def _set(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    value = context.cast(builder, arguments[2], signature.args[2], signature.args[0].dtype)
    builder.store(value, _item(context, builder, signature, arguments))
    return context.get_dummy_value()


def _is_indexed(buffer: Any, index: Any) -> bool:
    return isinstance(buffer, BufferType) and isinstance(index, types.Integer | types.Boolean)


lower_getattr_generic(ObjectType)(_read_field)
type_callable(len)(lambda _: lambda buffer: types.int64 if isinstance(buffer, BufferType) else None)
type_callable(operator.getitem)(lambda _: lambda buffer, index: buffer.dtype if _is_indexed(buffer, index) else None)
type_callable(operator.setitem)(lambda _: lambda buffer, index, _: types.none if _is_indexed(buffer, index) else None)
lower_builtin(len, BufferType)(lambda _, builder, __, arguments: builder.extract_value(arguments[0], 1))
lower_builtin(operator.getitem, BufferType, types.Any)(_get)
lower_builtin(operator.setitem, BufferType, types.Any, types.Any)(_set)


@instruction
def given(_: Any, value: Any) -> Any:
    """Whether a column or record is there."""
    return types.boolean(value), lambda _, builder, __, arguments: is_given(builder, arguments[0])


@instruction
def require(_: Any, condition: Any) -> Any:
    """End the kernel with an error unless a condition holds."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        with builder.if_then(builder.not_(arguments[0]), likely=False):
            context.call_conv.return_user_exc(builder, IndexError)

    return types.void(types.boolean), emit


@instruction
def stack(_: Any, dtype: Any, size: Any) -> Any:
    """A buffer of a constant size, which lasts until the calling function returns."""
    kind = BufferType(dtype.instance_type)

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        address = cgutils.alloca_once(builder, context.get_data_type(kind.dtype), size.literal_value)
        address.align = 64
        return make_buffer(context, builder, kind, address, I64(size.literal_value))

    return kind(dtype, size), emit


@instruction
def part(_: Any, buffer: Any, start: Any, size: Any) -> Any:
    """`buffer[start : start + size]`."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return make_buffer(context, builder, buffer, item_address(context, builder, *arguments), arguments[2])

    return buffer(buffer, types.int64, types.int64), emit


@instruction
def view(_: Any, buffer: Any, dtype: Any) -> Any:
    """The same bytes as items of another type."""
    kind = BufferType(dtype.instance_type)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        address, size = (builder.extract_value(arguments[0], member) for member in (0, 1))
        bits = builder.mul(size, I64(buffer.dtype.bitwidth))
        return make_buffer(context, builder, kind, address, builder.udiv(bits, I64(kind.dtype.bitwidth)))

    return kind(buffer, dtype), emit


@instruction
def bits_as(_: Any, value: Any, dtype: Any) -> Any:
    """The same bits as a number of another type."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

    return dtype.instance_type(value, dtype), emit
