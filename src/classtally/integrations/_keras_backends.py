"""Running host code from a Keras training step, on each backend that allows it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from classtally._support.errors import InputError
from classtally._support.extras import require

HostFunction = Callable[..., Any]  # it gives floats in the shape that `call` is told


class Torch:
    """Steps run eagerly, or under `torch.compile`, whose graph is broken around the call."""

    trains_without_masks = False

    def __init__(self) -> None:
        self._torch = require("torch", "torch")
        # torch.compile would otherwise trace the counting code too, and turn its NumPy into torch.
        self._untraced = self._torch.compiler.disable(lambda function, tensors: function(*tensors))

    def is_tracing(self) -> bool:
        return False

    def has_several_processes(self) -> bool:
        distributed = self._torch.distributed
        return bool(distributed.is_available() and distributed.is_initialized() and distributed.get_world_size() > 1)

    def call(self, function: HostFunction, tensors: Sequence[Any], shape: tuple[int, ...]) -> Any:
        if any(getattr(tensor, "is_meta", False) for tensor in tensors):  # Keras is only building the model
            return 0.0
        return self._untraced(function, tensors)

    def wait(self) -> None:
        """Calls are over when they return."""


class Jax:
    """A jitted step calls back to the host, in order."""

    trains_without_masks = True  # the outputs come back from jax.grad as new arrays

    def __init__(self) -> None:
        self._jax = require("jax", "keras")
        self._io_callback = require("jax.experimental", "keras").io_callback

    def is_tracing(self) -> bool:
        # While a function is traced, even an operation on constants gives a tracer.
        return isinstance(self._jax.lax.neg(np.float32(0)), self._jax.core.Tracer)

    def has_several_processes(self) -> bool:
        return bool(self._jax.process_count() > 1)

    def call(self, function: HostFunction, tensors: Sequence[Any], shape: tuple[int, ...]) -> Any:
        if not self.is_tracing():
            self.wait()
            return function(*tensors)
        # A JAX operation inside a callback could deadlock, so the arrays become NumPy's at once.
        return self._io_callback(
            lambda *arrays: np.float32(function(*map(np.asarray, arrays))),
            self._jax.ShapeDtypeStruct(shape, np.float32),
            *map(self._jax.lax.stop_gradient, tensors),
            ordered=True,
        )

    def wait(self) -> None:
        """Steps are dispatched ahead of time, and their calls may still be due."""
        self._jax.effects_barrier()


class TensorFlow:
    """A graph calls back to the host. XLA can't."""

    trains_without_masks = False

    def __init__(self) -> None:
        self._tf = require("tensorflow", "keras")

    def is_tracing(self) -> bool:
        return not self._tf.executing_eagerly()

    def has_several_processes(self) -> bool:
        return bool(self._tf.distribute.get_strategy().num_replicas_in_sync > 1)

    def call(self, function: HostFunction, tensors: Sequence[Any], shape: tuple[int, ...]) -> Any:
        if not self.is_tracing():
            return function(*map(np.asarray, tensors))
        if self._tf.__internal__.get_enclosing_xla_context() is not None:
            raise InputError(
                "On TensorFlow, classtally's metric can't run under XLA. Pass jit_compile=False to model.compile()."
            )
        value = self._tf.numpy_function(lambda *arrays: np.float32(function(*arrays)), list(tensors), self._tf.float32)
        return self._tf.reshape(value, shape)

    def wait(self) -> None:
        """A graph's calls are over when it returns."""


def backend_named(name: str) -> Torch | Jax | TensorFlow:
    kinds: dict[str, type[Torch | Jax | TensorFlow]] = {"torch": Torch, "jax": Jax, "tensorflow": TensorFlow}
    if name not in kinds:
        raise InputError(
            f"classtally's metric doesn't run on Keras's {name} backend. Set KERAS_BACKEND to jax, torch or tensorflow."
        )
    return kinds[name]()
