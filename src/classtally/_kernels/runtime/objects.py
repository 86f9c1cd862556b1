"""How kernels see Python's objects: arrays as buffers or columns, and named tuples as records read on demand."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, lower_getattr_generic, models, register_model

from classtally._kernels.runtime.buffers import BufferType, make_buffer, tag_of
from classtally._kernels.runtime.emitting import I8, I32, I64, POINTER, call, field, instruction, loop, raise_if, symbol

RefuseIf = Callable[[Any], None]  # emits the way out for an argument of the wrong type

# Where the fields lie in PyArrayObject and PyArray_Descr. They are part of NumPy 2's stable ABI.
_HEAD = object.__basicsize__
_TYPE = _HEAD - 8
DATA, NDIM, SHAPE, STRIDES, _BASE, _DESCR, FLAGS = range(_HEAD, _HEAD + 56, 8)
_KIND = _HEAD + 8
_ITEMSIZE = _HEAD + 24
C_CONTIGUOUS = 1

# Giving up the GIL can cost a thread its turn, which isn't worth it for less than this.
_MIN_ITEMS_WITHOUT_GIL = 2**14


class ObjectType(types.Type):  # type: ignore[misc]
    """A borrowed reference to a column, or to a named tuple of the class `record`."""

    def __init__(self, record: Any = None) -> None:
        self.record = record
        super().__init__(f"Object({record and record.__name__})")


register_model(ObjectType)(models.OpaqueModel)


def numba_type(annotation: Any) -> Any:
    if tag := tag_of(annotation):
        return ObjectType() if tag == "column" else BufferType(getattr(types, tag))
    return {int: types.int64, float: types.float64}.get(annotation) or ObjectType(annotation)


def _is_not_none(builder: Any, value: Any) -> Any:
    return builder.icmp_unsigned("!=", value, symbol(builder, "classtally_none"))


@instruction
def is_present(_: Any, value: Any) -> Any:
    """Whether a column or record is there, and not None."""
    return types.boolean(value), lambda _, builder, __, arguments: _is_not_none(builder, arguments[0])


def type_code(kind: str, itemsize: int) -> int:
    return 256 * itemsize + ord(kind)


def array_type(builder: Any, array: Any) -> Any:
    """The `type_code` of an array."""
    descr = field(builder, array, _DESCR, POINTER)
    kind = builder.zext(field(builder, descr, _KIND, I8), I64)
    return builder.add(builder.mul(field(builder, descr, _ITEMSIZE, I64), I64(256)), kind)


def array_size(builder: Any, array: Any) -> Any:
    size = cgutils.alloca_once_value(builder, I64(0))
    with builder.if_then(_is_not_none(builder, array)):
        builder.store(I64(1), size)
        shape = field(builder, array, SHAPE, POINTER)
        with loop(builder, builder.sext(field(builder, array, NDIM, I32), I64)) as axis:
            builder.store(builder.mul(builder.load(size), field(builder, shape, builder.mul(axis, I64(8)), I64)), size)
    return builder.load(size)


def items_of(builder: Any, record: Any) -> Any:
    """The address of a tuple's items."""
    return builder.gep(record, [I64(tuple.__basicsize__)])


def unpack_all(
    context: Any, builder: Any, annotations: list[Any], items: Any, refuse_if: RefuseIf
) -> tuple[list[Any], Any]:
    """A kernel's arguments, and whether they hold enough to give up the GIL for."""
    arguments = []
    size = I64(0)
    for position, annotation in enumerate(annotations):
        argument = field(builder, items, 8 * position, POINTER)
        arguments.append(_unpack(context, builder, annotation, argument, refuse_if))
        if tag_of(annotation) in ("column", "uint8"):
            size = builder.add(size, array_size(builder, argument))
    return arguments, builder.icmp_signed(">=", size, I64(_MIN_ITEMS_WITHOUT_GIL))


def release_gil(builder: Any, is_wanted: Any) -> Any:
    """The thread's state, or null if it keeps the GIL."""
    thread = cgutils.alloca_once_value(builder, POINTER(None))
    with builder.if_then(is_wanted):
        builder.store(call(builder, "PyEval_SaveThread", POINTER), thread)
    return builder.load(thread)


def restore_gil(builder: Any, thread: Any) -> None:
    with builder.if_then(cgutils.is_not_null(builder, thread)):
        call(builder, "PyEval_RestoreThread", ir.VoidType(), thread)


def _unpack(context: Any, builder: Any, annotation: Any, value: Any, refuse_if: RefuseIf) -> Any:
    """A Python object as a kernel sees it. It allocates nothing, so it needs no GIL."""
    kind = numba_type(annotation)
    if annotation is int:
        return call(builder, "PyLong_AsLongLong", I64, value)
    if annotation is float:
        return call(builder, "PyFloat_AsDouble", ir.DoubleType(), value)
    if not tag_of(annotation):
        return value
    address = cgutils.alloca_once_value(builder, POINTER(None))
    with builder.if_then(_is_not_none(builder, value)):
        python_type = field(builder, value, _TYPE, POINTER)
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
        raise_if(context, builder, condition, TypeError)

    item = cgutils.alloca_once_value(builder, record)  # the arrays of an absent record are absent
    with builder.if_then(_is_not_none(builder, record)):
        builder.store(field(builder, items_of(builder, record), 8 * kind.record._fields.index(name), POINTER), item)
    return _unpack(context, builder, kind.record.__annotations__[name], builder.load(item), refuse_if)


lower_getattr_generic(ObjectType)(_read_field)
