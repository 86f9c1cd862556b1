"""A message that names the command's flags, respelled with the keywords of a function."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from classtally._support.errors import BadValueError, ClasstallyError

# As `quote` spells a user's text: whole, or cut short. An apostrophe follows a letter, and a quotation mark doesn't.
_QUOTED = r"""(?<!\w)b?(?:'(?:[^'\\]|\\.)*'(?!\w)|"(?:[^"\\]|\\.)*"(?!\w))"""
_CUT = r"""(?<!\w)(?:'(?:[^'\\]|\\'){40,56}|"[^"]{56})\.\.\."""
_FLAG = re.compile(r"(?<![^\s(])--[a-z]+(?:-[a-z]+)*(?![\w/-]|\.\w)")
_NEXT_WORD = re.compile(rf"[ =]({_QUOTED}|(?!--)[\w=-]+(?:\.\w+)*)")
_ENDS_CLAUSE = re.compile(r"[.,;)]|$| --")
_ADVICE = re.compile(r"(?:[Pp]ass|as in|such as) $")
_NOT_VALUES = frozenset("again alone also and as for in instead on or out to too twice with without".split())


class Keyword(NamedTuple):
    name: str
    is_switch: bool = False  # it is passed as True
    choices: Sequence[str] = ()
    takes_integers: bool = False


class Respeller:
    """It leaves alone what is in quotes, the texts in `verbatim`, and any flag that `keywords` lacks."""

    def __init__(self, keywords: Mapping[str, Keyword | str], verbatim: Iterable[str] = ()) -> None:
        """A flag that has no keyword may map to the words that take its place."""
        self._keywords = keywords
        kept = sorted({text for text in verbatim if _FLAG.search(text)}, key=len, reverse=True)
        self._parts = re.compile("|".join([*map(re.escape, kept), _CUT, _QUOTED, f"(?P<flag>{_FLAG.pattern})"]))

    def text(self, message: str) -> str:
        pieces = []
        done = 0
        for match in self._parts.finditer(message):
            if match.start() < done or match["flag"] not in self._keywords:
                continue
            spelling, end = self._spelling(message, match)
            gap = message[done : match.start()]
            is_repeated = gap.endswith(" (") and spelling.partition("=")[0] in gap and message[end : end + 1] == ")"
            if is_repeated:  # as in "max_bytes (--max-bytes)"
                pieces.append(gap.removesuffix(" ("))
                done = end + 1
            else:
                pieces += [", " if done and gap == " " else gap, spelling]
                done = end
        return "".join([*pieces, message[done:]])

    def error(self, error: ClasstallyError) -> None:
        """In place, so that it keeps its class, its fields and its traceback."""
        if isinstance(error, BadValueError):
            error.argument = self.text(error.argument).removesuffix("=")
            error.reason = self.text(error.reason)
            error.remedy = self.text(error.remedy)
        else:
            error.args = tuple(self.text(each) if isinstance(each, str) else each for each in error.args)

    def _spelling(self, message: str, flag: re.Match[str]) -> tuple[str, int]:
        """Of a flag and the value after it, and where they end."""
        keyword = self._keywords[flag[0]]
        if isinstance(keyword, str):
            return keyword, flag.end()
        if keyword.is_switch:
            return f"{keyword.name}=True", flag.end()
        word = _NEXT_WORD.match(message, flag.end())
        if word is not None and word[1] == "is":
            return keyword.name, flag.end()
        if word is None or not _is_value(message, flag, word, keyword):
            return f"{keyword.name}=", flag.end()
        value = word[1]
        is_literal = value[0] in "'\"" or (keyword.takes_integers and value.removeprefix("-").isdecimal())
        return f"{keyword.name}={value if is_literal else repr(value)}", word.end()


def _is_value(message: str, flag: re.Match[str], word: re.Match[str], keyword: Keyword) -> bool:
    """Whether the word after a flag is its value, or goes on with the sentence."""
    if word[1] in keyword.choices or re.search(r"""[\d='"]""", word[1]):
        return True
    is_advised = _ADVICE.search(message, 0, flag.start()) and _ENDS_CLAUSE.match(message, word.end())
    return bool(is_advised) and word[1] not in _NOT_VALUES
