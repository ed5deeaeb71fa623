"""Tell a server's URL from a path, and show a URL without its password."""

import os
import re
from pathlib import Path

#: `Path` turns two slashes into one.
_SCHEME = r"(?:[A-Za-z][\w+.-]{1,40}://|(?:postgres[\w+]{0,20}|https?):/)"
#: Up to the last @, since a password is often pasted without percent-encoding.
_AFTER_USER = re.compile(rf"(?s)^({_SCHEME}[^:/]*):.*@")
#: The driver decodes a parameter's name too.
_SSL, _PASSWORD = ("".join(f"(?:{c}|%{ord(c):x})" for c in word) for word in ("ssl", "password"))
#: Up to the next parameter, since a raw & may be a part of it.
_AS_PARAMETER = re.compile(rf"(?is)(?<=[?&])(?:{_SSL})?{_PASSWORD}=.*?(?:&(?=[a-z_]+=)|$)")
#: Where a colon begins a port, or is in an IPv6 address or a query, a later @ ends no password.
#: A server's URL, whose path never has an @, gets the benefit of the doubt only in its query.
_HOST_FIRST = re.compile(
    rf"{_SCHEME}[^:/]*:\d+/[^@?]*\?|(?!(?i:postgres)){_SCHEME}(?:\[|[^:/]*(?::\d+[/?#]|[?#]))"
)
#: On the web, a long name of a user is a token, as in a git remote. An email address is none.
_WEB_TOKEN = re.compile(
    r"(?i)^((?:[\w.-]{1,30}\+)?https?://?)(?:(?!%40)[\w.~%+=-]){20,}@(?![^/]*@)"
)
#: A URL runs to a space, or to a quote that ends a string, less any punctuation before that.
_URL_IN_TEXT = re.compile(rf"""{_SCHEME}(?:(?!\\?["'][,:)\]}}])\S)*[^\s)'"\\:,.]""")
#: The start of one that follows another without a space, as in a list or a parameter.
_NEXT_URL = re.compile(rf"(?<=[,;=(|])(?={_SCHEME})")
_KEYWORD_LIST = re.compile(r"(?s)(?=\w+=\S*\s+\w+=)(?:.*\s)?(?:host|dbname|password)=")


def expand_home(path: str | os.PathLike[str]) -> Path:
    """Expand `~`. `Path.expanduser` would fail on a file called `~old.pte`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def is_url(name: str) -> bool:
    return re.match(_SCHEME, name) is not None


def is_keyword_list(name: str) -> bool:
    """Return whether it names a PostgreSQL server by keywords: `host=farm dbname=etdb`."""
    return _KEYWORD_LIST.match(name) is not None


def redact(name: str) -> str:
    """Return a path unchanged, or a URL without its password. It still works with PGPASSWORD.

    An http or https URL also loses a token that stands in place of the user's name.
    """
    if not is_url(name):
        return name
    before, mark, parameters = name.partition("?")
    if "@" not in before and not re.match(rf"{_SCHEME}(\[.*]|[^:/]*)(:\d+)?(/|$)", before):
        before, mark, parameters = name, "", ""  # The ? is a part of the password.
    query, count = _AS_PARAMETER.subn("", mark + parameters)
    name = before + (query.rstrip("?&") if count else query)
    name = name if _HOST_FIRST.match(name) else _AFTER_USER.sub(r"\1@", name)
    return _WEB_TOKEN.sub(r"\1", name)


def without_passwords(text: str) -> str:
    """Redact every URL in a text, and change nothing else."""
    return _URL_IN_TEXT.sub(_redact_each, text) if ":/" in text else text


def _redact_each(found: re.Match[str]) -> str:
    return redact("".join(map(redact, _NEXT_URL.split(found[0]))))


def escape_path(path: str) -> str:
    """Return a path as valid text, with any bytes that are not UTF-8 as backslash escapes."""
    return path.encode("utf-8", "backslashreplace").decode("utf-8")
