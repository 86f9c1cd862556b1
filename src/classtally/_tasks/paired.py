"""One truth, and the predictions of two models or more. `_update.models` prepares their batches."""

from classtally._tasks.multilabel import Multilabel
from classtally._tasks.single_label import SingleLabel
from classtally._tasks.spans import Spans


class Paired(SingleLabel):
    name = "comparison"
    saved_as = ("paired",)


class PairedMultilabel(Multilabel):
    saved_as = ("multilabel", "paired")


class PairedSpans(Spans):
    saved_as = ("spans", "paired")
