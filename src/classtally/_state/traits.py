"""What a kind of data is like. The metrics and reports ask this, and never which kind it is."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from classtally._state.settings import Settings


class TaskTraits:
    name: str  # by which the rows of tables and of metrics list it
    saved_as: tuple[str, ...] = ()  # the flags that stand for it in saved settings
    has_one_label = True  # a row has exactly one true class, so that every class sees the same rows
    has_true_negatives = True
    has_sentences = False  # a row is a sentence of tags, and what is scored are its entities
    averages_unseen = False  # a macro average covers the classes that no row holds too

    def checked(self, settings: "Settings") -> "Settings":
        """Refuse settings that make no sense for it, and return them as it keeps them."""
        return settings
