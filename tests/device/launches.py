"""Counting the operations that an update launches, and the updates whose number is promised."""

from typing import NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode


class Launches(TorchDispatchMode):
    """Records every operation but views and `empty`, which launch nothing."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        result = function(*arguments, **keywords or {})
        if not function.is_view and "empty" not in function.__name__ and "_unsafe_view" not in function.__name__:
            self.calls.append((function, arguments, keywords or {}, result))
        return result

    def replay(self):
        """As a CUDA graph does: the same operations on the same memory, and no Python."""
        for function, arguments, keywords, result in self.calls:
            again = function(*arguments, **keywords)
            pairs = zip(result, again, strict=True) if isinstance(result, tuple) else [(result, again)]
            for old, new in pairs:
                old.copy_(new)


class Update(NamedTuple):
    most: int  # launches
    settings: dict
    method: str
    rows: tuple
    scores: tuple | None = None  # their shape
    options: tuple = ()
    axis: int = -1
    label_type: torch.dtype = torch.int64

    def tensors(self, device):
        """The two sides and the keywords."""
        classes = 2 if self.settings.get("multilabel") else self.settings["labels"]
        true, pred = torch.randint(classes, (2, *self.rows), dtype=self.label_type, device=device)
        if self.scores is not None:
            pred = torch.rand(self.scores, device=device)
        draws = torch.rand(self.rows, device=device)
        options = {"mask": draws < 0.9, "sample_weight": draws}
        return true, pred, {name: options[name] for name in self.options}

    def run(self, accumulator, true, pred, options):
        return getattr(accumulator, self.method)(true, pred, axis=self.axis, **options)


MILLION = (10**6,)
IMAGES = (8, 512, 512)
PADDED = {"labels": 1000, "ignore": -100}
BOTH = ("mask", "sample_weight")
UPDATES = {
    "256 × 1,000 logits": Update(30, {"labels": 1000}, "update_logits", (256,), (256, 1000)),
    "1M labels": Update(30, {"labels": 10}, "update", MILLION),
    "(8, 21, 512, 512) logits": Update(30, {"labels": 21}, "update_logits", IMAGES, (8, 21, 512, 512), axis=1),
    "(8, 512, 512) binary scores": Update(30, {"labels": 2}, "update_proba", IMAGES, IMAGES),
    "(8, 512, 512) uint8 labels": Update(30, {"labels": 21}, "update", IMAGES, label_type=torch.uint8),
    "1M scores, with bins": Update(70, {"labels": 2, "bins": 200}, "update_proba", MILLION, MILLION),
    "top-5 of 1,024 × 1,000": Update(50, {"labels": 1000, "top_k": 5}, "update_logits", (1024,), (1024, 1000)),
    "7M padded labels": Update(30, PADDED, "update", (7 * 10**6,)),
    "padded probabilities": Update(30, PADDED, "update_proba", (256,), (256, 1000)),
    "confusion": Update(30, {"labels": 21, "ignore": [255, 0], "confusion": True}, "update", IMAGES),
    "multilabel logits": Update(30, {"labels": 80, "multilabel": True}, "update_logits", (256, 80), (256, 80)),
    "a mask and weights": Update(50, PADDED, "update", MILLION, options=BOTH),
    "top-5, a mask and weights": Update(50, PADDED | {"top_k": 5}, "update_logits", (256,), (256, 1000), BOTH),
    "the loss of tokens": Update(70, PADDED | {"loss": True}, "update_logits", (8, 512), (8, 512, 1000), BOTH),
    "bins of 1,000 classes": Update(70, PADDED | {"bins": True}, "update_logits", (256,), (256, 1000)),
    "weighted bins": Update(70, {"labels": 2, "bins": True}, "update_logits", (4096,), (4096,), BOTH),
}
