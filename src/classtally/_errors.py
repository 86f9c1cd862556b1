"""The exceptions. Users catch `ClasstallyError`, or the built-in class that each one also derives from."""


class ClasstallyError(Exception):
    """Base class of every error that classtally raises.

    Examples
    --------
    >>> import classtally as ct
    >>> try:
    ...     ct.Accumulator(2).update([0, 1], [0])
    ... except ct.ClasstallyError as error:
    ...     print(error)
    y_pred has shape (1,), but y_true has shape (2,). Pass one value for each row.
    """


class InputError(ClasstallyError, ValueError):
    """A value, setting or file content that can't be used."""


class TwinError(InputError):
    """An integer label and a string label with the same spelling."""

    label: int | str


class UnknownKeyError(InputError, KeyError):
    """A slice that a result doesn't have."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put the message in quotes


class FileError(ClasstallyError, OSError):
    """A file that can't be read or written."""


class MissingFileError(FileError, FileNotFoundError):
    """A path with nothing at it."""


class MissingExtraError(ClasstallyError, ImportError):
    """An optional dependency that isn't installed."""
