"""Buffers: items at an address, with `len` and indexing. They stand for every array inside a kernel."""

import operator
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from classtally._kernels.records import BLOCK
from classtally._kernels.runtime.emitting import I64, POINTER, instruction, raise_if

_ONE = I64(1)


class BufferType(types.Type):  # type: ignore[misc]
    """Indices never wrap around, and are checked under NUMBA_BOUNDSCHECK."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Buffer({dtype})")


class _BufferModel(models.StructModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: BufferType) -> None:
        super().__init__(manager, kind, [("data", types.CPointer(kind.dtype)), ("size", types.int64)])


def tag_of(annotation: Any) -> str | None:
    """What an annotation of `records` says: "column", or the name of a buffer's type."""
    return getattr(annotation, "__metadata__", [None])[0]


def make_buffer(context: Any, builder: Any, kind: BufferType, address: Any, size: Any) -> Any:
    buffer = cgutils.create_struct_proxy(kind)(context, builder)
    buffer.data = builder.bitcast(address, buffer.data.type)
    buffer.size = size
    return buffer._getvalue()


def item_address(context: Any, builder: Any, buffer: Any, index: Any, count: Any = _ONE) -> Any:
    """The address of `buffer[index]`, from which `count` items are about to be used."""
    if context.enable_boundscheck:
        size = builder.extract_value(buffer, 1)
        beyond = [builder.icmp_unsigned(">", value, size) for value in (index, count, builder.add(index, count))]
        raise_if(context, builder, builder.or_(builder.or_(beyond[0], beyond[1]), beyond[2]), IndexError)
    return builder.gep(builder.extract_value(buffer, 0), [index], inbounds=True)


def _indexed(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    index = context.cast(builder, arguments[1], signature.args[1], types.int64)
    return item_address(context, builder, arguments[0], index)


def _get(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_indexed(context, builder, signature, arguments))


def _set(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    value = context.cast(builder, arguments[2], signature.args[2], signature.args[0].dtype)
    builder.store(value, _indexed(context, builder, signature, arguments))
    return context.get_dummy_value()


def _is_indexed(buffer: Any, index: Any) -> bool:
    return isinstance(buffer, BufferType) and isinstance(index, types.Integer | types.Boolean)


register_model(BufferType)(_BufferModel)
type_callable(len)(lambda _: lambda buffer: types.int64 if isinstance(buffer, BufferType) else None)
type_callable(operator.getitem)(lambda _: lambda buffer, index: buffer.dtype if _is_indexed(buffer, index) else None)
type_callable(operator.setitem)(lambda _: lambda buffer, index, _: types.none if _is_indexed(buffer, index) else None)
lower_builtin(len, BufferType)(lambda _, builder, __, arguments: builder.extract_value(arguments[0], 1))
lower_builtin(operator.getitem, BufferType, types.Any)(_get)
lower_builtin(operator.setitem, BufferType, types.Any, types.Any)(_set)


def _on_stack(context: Any, builder: Any, kind: BufferType, size: int) -> Any:
    address = cgutils.alloca_once(builder, context.get_data_type(kind.dtype), size)
    address.align = 64
    return make_buffer(context, builder, kind, address, I64(size))


@instruction
def stack(_: Any, dtype: Any, size: Any) -> Any:
    """A buffer of a constant size, which lasts until the calling function returns."""
    kind = BufferType(dtype.instance_type)
    return kind(dtype, size), lambda context, builder, *_: _on_stack(context, builder, kind, size.literal_value)


@instruction
def stack_record(_: Any, record: Any) -> Any:
    """A named tuple of buffers on the stack, each of `BLOCK` items of the type that its field is annotated with."""
    annotations = record.instance_class.__annotations__.values()
    kinds = [BufferType(getattr(types, str(tag_of(annotation)))) for annotation in annotations]
    returned = types.BaseTuple.from_types(kinds, record.instance_class)

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        return context.make_tuple(builder, returned, [_on_stack(context, builder, kind, BLOCK) for kind in kinds])

    return returned(record), emit


@instruction
def part(_: Any, buffer: Any, start: Any, size: Any) -> Any:
    """`buffer[start : start + size]`."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return make_buffer(context, builder, buffer, item_address(context, builder, *arguments), arguments[2])

    return buffer(buffer, types.int64, types.int64), emit


@instruction
def at(_: Any, address: Any, dtype: Any, size: Any) -> Any:
    """The buffer of `size` items at an address."""
    kind = BufferType(dtype.instance_type)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return make_buffer(context, builder, kind, builder.inttoptr(arguments[0], POINTER), arguments[2])

    return kind(types.int64, dtype, types.int64), emit


@instruction
def address_of(_: Any, buffer: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.ptrtoint(builder.extract_value(arguments[0], 0), I64)

    return types.int64(buffer), emit


@instruction
def size_of(_: Any, dtype: Any) -> Any:
    """The bytes of one item, as a constant."""
    return types.int64(dtype), lambda *_: I64(dtype.instance_type.bitwidth // 8)


@instruction
def bits_as(_: Any, value: Any, dtype: Any) -> Any:
    """The same bits as a number of another type."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

    return dtype.instance_type(value, dtype), emit


@instruction
def require(_: Any, condition: Any) -> Any:
    """End the kernel with an error unless a condition holds."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        raise_if(context, builder, builder.not_(arguments[0]), IndexError)

    return types.void(types.boolean), emit
