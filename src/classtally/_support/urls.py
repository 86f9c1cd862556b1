"""Keeping the passwords and signatures in URLs out of whatever is shown or saved."""

import hashlib
import re

_PASSWORD = re.compile(r"(://[^\s/:]*):[^\s/]*@")
_TOKEN = re.compile(r"(https?://)[^\s/:]+@")  # in place of a user's name
# In the URL of a store, a question mark may be a glob's.
_QUERY = re.compile(r"""(https?://[^\s?]*\?|://[^\s?]*\?(?=[\w-]+=))([^\s'"]*[^\s'".,:;)])""")


def without_secrets(text: str) -> str:
    """Any text, with *** for the password and the query of each URL in it. Signatures go by too many names."""
    if "://" not in text:
        return text
    return _QUERY.sub(r"\1***", _without_password(text))


def as_saved(url: str) -> str:
    """Likewise, but URLs that differ only in their queries stay apart."""
    return _QUERY.sub(lambda match: match[1] + _digest(match[2]), _without_password(url))


def _without_password(text: str) -> str:
    return _PASSWORD.sub(r"\1:***@", _TOKEN.sub(r"\1***@", text))


def _digest(query: str) -> str:
    if re.fullmatch(r"sha256=[0-9a-f]{16}", query):
        return query
    return f"sha256={hashlib.sha256(query.encode(errors='replace')).hexdigest()[:16]}"
