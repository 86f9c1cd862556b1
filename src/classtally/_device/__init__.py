"""The steps of an update as tensor operations, for tensors outside host memory.

Nothing here reads a value, or makes a tensor whose shape depends on one, since either would wait for the device. An
update waits once, in `transfer.fetch`: for the counts if they are fewer than the rows, or else for the decided rows,
which the host's kernels then count. A batch with a bad value is fetched again, to find out where that is.
"""

from classtally._device.deciding import decide_labels
from classtally._device.multilabel import can_count_cells, count_cells, decide_cells
from classtally._device.single_label import can_count_labels, count_labels
from classtally._device.transfer import fetch_batch, hold_batch, is_capturing, is_in

__all__ = [
    "can_count_cells",
    "can_count_labels",
    "count_cells",
    "count_labels",
    "decide_cells",
    "decide_labels",
    "fetch_batch",
    "hold_batch",
    "is_capturing",
    "is_in",
]
