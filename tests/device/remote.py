"""A stand-in for an accelerator."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")


class Remote(torch.Tensor):
    """A CPU tensor that is taken for one on a device, as is whatever is computed from it."""

    is_cpu = False

    def to(self, *arguments, **options):
        return self.as_subclass(torch.Tensor) if arguments == ("cpu",) else super().to(*arguments, **options)


def moved(value, device):
    """An array of numbers as a tensor there; "cpu" stands for `Remote`."""
    if not isinstance(value, np.ndarray) or (value.dtype.kind not in "bif" and value.dtype != np.uint8):
        return value
    tensor = torch.as_tensor(value.copy("K"), device=device)
    return tensor.as_subclass(Remote) if device == "cpu" else tensor
