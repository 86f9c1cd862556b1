"""`--config`: a TOML file whose keys are the long flags."""

from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from typing import Any

from classtally._cli.arguments import REPORTING_COMMANDS
from classtally._logs.options import OPTIONS
from classtally._support.errors import InputError, quote
from classtally._support.files import naming_file

_NOT_KEYS = ("command", "paths", "config")
_FOR_PREDICTIONS = {"--pred", "--score", "--logits"}  # one of them takes the place of any other
_WITH_COMMAS = {row.flag_name for row in OPTIONS if row.flag is not None and "," in str(row.flag.metavar)}


def config_flags(path: str, parser: ArgumentParser, command: str, passed: Sequence[str]) -> tuple[list[str], list[str]]:
    """The file as words of a command line, without the flags that are `passed` already; and its warnings.

    Several commands may share a file, so a key that only another one takes is no error.
    """
    own = _defaults(parser, command)
    passed_flags = {word.partition("=")[0] for word in passed}
    if passed_flags & _FOR_PREDICTIONS:
        passed_flags |= _FOR_PREDICTIONS
    words: list[str] = []
    keys = _read(path)
    warnings = [] if keys else [f"{path} has no keys, so it sets no flag and no gate."]
    for key, value in keys.items():
        flag = _flag(key)
        if flag in own:
            if flag not in passed_flags:
                words += _words(flag, own[flag], value, f"{key} in {path}")
        elif any(flag in _defaults(parser, other) for other in REPORTING_COMMANDS):
            warnings.append(f"{key} in {path} is not used: {command} has no {flag}.")
        else:
            raise _unknown_key(path, key, list(own))
    return words, warnings


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _defaults(parser: ArgumentParser, command: str) -> dict[str, Any]:
    """A command's flags, each with the value that it has if it isn't passed."""
    values = vars(parser.parse_args([command, "-"]))
    return {_flag(name): value for name, value in values.items() if name not in _NOT_KEYS}


def _read(path: str) -> dict[str, Any]:
    import tomllib

    with naming_file("read", path), open(path, "rb") as stream:
        content = stream.read()
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except ValueError as error:
        raise InputError(f'{path} is not TOML: {error}. Write lines such as: require = ["macro_f1>=0.8"]') from None


def _unknown_key(path: str, key: str, flags: Sequence[str]) -> InputError:
    import difflib

    close = difflib.get_close_matches(key.lower().lstrip("-"), [flag.removeprefix("--") for flag in flags], 1)
    question = f" Did you mean {quote(close[0])}?" if close else ""
    return InputError(f"{path} has the unknown key {quote(key)}.{question} Keys are long flags, without their --.")


def _words(flag: str, default: Any, value: Any, place: str) -> Iterator[str]:
    if default is False and isinstance(value, bool):
        if value:
            yield flag
        return
    values = value if isinstance(value, list) else [value]
    if not all(isinstance(each, str | int | float) for each in values):
        raise InputError(f"{place} is {quote(value)}. Write text in quotes or a number, as it would follow {flag}.")
    texts = [str(each).lower() if isinstance(each, bool) else str(each) for each in values]
    may_be_repeated = isinstance(default, list)
    if isinstance(value, list) and not may_be_repeated:
        if flag not in _WITH_COMMAS:
            raise InputError(f"{place} is a list, and {flag} takes one value. Write one, without brackets.")
        if any("," in text for text in texts):
            raise InputError(f"{place} holds a comma, which {flag} puts between its values. Write it as for the flag.")
        texts = [",".join(texts)]
    yield from (f"{flag}={text}" for text in texts)
