"""Making an array of a DLPack tensor. Unlike other kernels, it calls into Python, and so keeps the GIL."""

from typing import Any

from llvmlite import ir
from numba import types

from classtally._kernels.columns import address_of, at
from classtally._kernels.objects import I64, i32, i64, instruction, stack, u8, view
from classtally._kernels.records import Int64s
from classtally._kernels.vectors import lowest_bit

_DESCRIBE, _NEW_ARRAY, _SET_BASE, _INCREF, _CLEAR_ERROR, _NDARRAY, _NONE, _DTYPES = range(8)
_MAX_AXES = 32
_CPU = 1


@instruction
def _call(_: Any, address: Any, arguments: Any) -> Any:
    """Call a C function of pointers and integers."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        function = builder.inttoptr(values[0], ir.FunctionType(I64, [I64] * len(arguments)).as_pointer())
        return builder.call(function, [builder.extract_value(values[1], place) for place in range(len(arguments))])

    return types.int64(address, types.UniTuple(types.int64, len(arguments))), emit


def view_tensor(facts: Int64s, tensor: object) -> object:
    """A read-only array that keeps `tensor` alive, or None. `_inputs.dlpack` gathers the addresses in `facts`."""
    words, strides, owner = stack(i64, 6), stack(i64, _MAX_AXES), i64(tensor)  # the words of a DLTensor
    if i32(_call(facts[_DESCRIBE], (owner, address_of(words)))):
        _call(facts[_CLEAR_ERROR], (0,))
    else:
        device, axes, code, size = (
            view(words, i32)[2],
            view(words, i32)[4],
            view(words, u8)[20],
            view(words, u8)[21] // 8,
        )
        place = _DTYPES + 4 * code + lowest_bit(size)
        if (
            device == _CPU
            and words[0]
            and words[4]
            and axes <= _MAX_AXES
            and 0 < size <= 8
            and place < len(facts)
            and facts[place]
        ):
            for axis in range(axes):
                strides[axis] = at(words[4], i64, axes)[axis] * size
            _call(facts[_INCREF], (facts[place],))
            layout = i64(axes), words[3], address_of(strides), words[0] + words[5]
            array = _call(facts[_NEW_ARRAY], (facts[_NDARRAY], facts[place]) + layout + (0, 0))  # noqa: RUF005
            if array:
                _call(facts[_INCREF], (owner,))
                _call(facts[_SET_BASE], (array, owner))
            return array
    _call(facts[_INCREF], (facts[_NONE],))
    return facts[_NONE]
