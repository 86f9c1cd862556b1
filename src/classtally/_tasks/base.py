"""What a task is: a kind of data, with the steps that count it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Generic, TypeVar

from classtally._device.tables import BatchCounts
from classtally._inputs.arrays import Array
from classtally._inputs.batch import Batch
from classtally._inputs.row_options import RowArguments
from classtally._kernels.records import Decisions
from classtally._state.settings import Settings
from classtally._state.state import State
from classtally._state.tally import Tally
from classtally._state.traits import TaskTraits

OwnBatch = TypeVar("OwnBatch", bound=Batch)
Decided = TypeVar("Decided")
Move = Callable[[OwnBatch, Decisions | None], OwnBatch]  # takes a batch off its device, or copies it there


class Task(TaskTraits, ABC, Generic[OwnBatch, Decided]):
    """`_update` calls the steps in their order here. Rows are counted a chunk at a time, which ends at `stop`."""

    decides_cells = False  # so that a chunk's temporaries grow with its classes

    @staticmethod
    @abstractmethod
    def prepare_labels(
        settings: Settings, y_true: object, y_pred: object, axis: int, arguments: RowArguments | None
    ) -> OwnBatch: ...

    @staticmethod
    @abstractmethod
    def prepare_scores(
        settings: Settings, y_true: object, scores: object, is_logits: bool, axis: int, arguments: RowArguments | None
    ) -> OwnBatch: ...

    @abstractmethod
    def read(self, settings: Settings, batch: OwnBatch, start: int, stop: int) -> OwnBatch:
        """The rest of preparing, for a batch that isn't plain: a chunk that kernels can read."""

    @staticmethod
    @abstractmethod
    def decide(settings: Settings, chunk: OwnBatch, start: int, stop: int) -> Decided:
        """What a chunk's scores, indicators or tags say. A chunk of single labels skips this step."""

    @abstractmethod
    def count(self, state: State, chunk: OwnBatch, decided: Decided, first: int, stop: int, is_atomic: bool) -> int:
        """Add rows to the state's tables, and return the row at which the kernel stopped."""

    @abstractmethod
    def validate(self, settings: Settings, chunk: OwnBatch, decided: Decided, rows: range, stop: int) -> Tally:
        """Refuse the first bad value in these rows, or return the labels and groups that they need."""

    def list_rows(self, settings: Settings, chunk: OwnBatch, decided: Decided, rows: range) -> Tally | None:
        """What a chunk adds to the tables that `is_listed` marks, if its values prove good. None if no row counts."""
        raise NotImplementedError

    def ignored_rows(self, settings: Settings, batch: OwnBatch, start: int, stop: int) -> Array | None:
        """Which rows the `ignore` setting drops. None if it can drop none."""
        return None

    def can_count_on_device(self, settings: Settings, batch: OwnBatch, is_deferred: bool) -> bool:
        """Whether a batch of tensors can be counted where it lies, and its counts are less to fetch than its rows."""
        return False

    def count_on_device(self, settings: Settings, batch: OwnBatch) -> BatchCounts:
        raise NotImplementedError

    @abstractmethod
    def fetch(self, settings: Settings, batch: OwnBatch, move: Move[OwnBatch]) -> OwnBatch:
        """A batch of tensors, decided where it lies if that leaves less to fetch, and then moved."""
