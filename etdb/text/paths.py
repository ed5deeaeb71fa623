"""Tell a server's URL from a path, and show a URL without its password."""

import os
import re
from pathlib import Path

#: `Path` turns two slashes into one.
_SCHEME = r"(?:[A-Za-z][\w+.-]+://|postgres[\w+]*:/)"
#: Up to the last @, since a password is often pasted without percent-encoding.
_AFTER_USER = re.compile(rf"(?s)^({_SCHEME}[^:/]*):.*@")
#: The driver decodes a parameter's name too.
_SSL, _PASSWORD = ("".join(f"(?:{c}|%{ord(c):x})" for c in word) for word in ("ssl", "password"))
#: Up to the next parameter, since a raw & may be a part of it.
_AS_PARAMETER = re.compile(rf"(?is)(?<=[?&])(?:{_SSL})?{_PASSWORD}=.*?(?:&(?=[a-z_]+=)|$)")
_URL_IN_TEXT = re.compile(rf"\b{_SCHEME}\S*[^\s)'\":,.]")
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
    """Return a path unchanged, or a URL without its password. It still works with PGPASSWORD."""
    if not is_url(name):
        return name
    before, mark, parameters = name.partition("?")
    if "@" not in before and not re.match(rf"{_SCHEME}[^:/]*(:\d+)?(/|$)", before):
        before, mark, parameters = name, "", ""  # The ? is a part of the password.
    name = _AFTER_USER.sub(r"\1@", before + _AS_PARAMETER.sub("", mark + parameters))
    return name.rstrip("?&")


def without_passwords(text: str) -> str:
    """Remove the password from every URL in a message."""
    return _URL_IN_TEXT.sub(lambda found: redact(found[0]), text) if ":/" in text else text


def escape_path(path: str) -> str:
    """Return a path as valid text, with any bytes that are not UTF-8 as backslash escapes."""
    return path.encode("utf-8", "backslashreplace").decode("utf-8")
