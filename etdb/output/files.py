"""Write files atomically: a failed write leaves the old contents."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from etdb.errors import UsageError
from etdb.output.scratch import scratch_path
from etdb.output.terminal import visible_lines
from etdb.text.paths import is_url, redact

_SQLITE_HEADER = b"SQLite format 3\0"


def output_path(name: str | os.PathLike[str]) -> Path:
    if is_url(os.fspath(name)):
        raise UsageError(
            f"{redact(os.fspath(name))}: output goes to a file; `etdb merge` sends data to a server"
        )
    return Path(name)


def require_writable(path: Path) -> None:
    """Raise now, before any slow work, if `replacing(path)` is sure to fail."""
    with _explain_write_errors(path):
        if path.is_dir():
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
        if path.is_file() or not path.exists():
            _refuse_to_overwrite(path)
            with tempfile.TemporaryFile(dir=Path(os.path.realpath(path)).parent):
                pass


def write_text(path: Path, chunks: Iterable[str]) -> None:
    """Write UTF-8, without translating line endings."""
    with (
        replacing(path) as draft,
        draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        file.writelines(map(visible_lines, chunks) if file.isatty() else chunks)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block succeeds."""
    with _explain_write_errors(path):
        if path.exists() and not path.is_file():
            yield path  # Write straight to a pipe or a device. A folder will fail to open.
            return
        _refuse_to_overwrite(path)
        target = Path(os.path.realpath(path))  # A link stays a link.
        with scratch_path(target.parent) as draft:
            yield draft
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)


def make_folder(path: Path) -> None:
    with _explain_write_errors(path):
        if path.exists() and not path.is_dir():
            raise UsageError(f"{path}: is a file, and a folder is needed")
        path.mkdir(parents=True, exist_ok=True)


def _refuse_to_overwrite(path: Path) -> None:
    if path.exists():
        if not os.access(path, os.W_OK):  # A rename would ignore the file's permissions.
            raise UsageError(f"{path}: cannot be written: it is read-only")
        with path.open("rb") as file:
            if file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER:
                raise UsageError(f"{path}: is a database, and will not be overwritten")


@contextmanager
def _explain_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # The reader closed the pipe, which is not a usage error.
    except FileNotFoundError as error:
        raise UsageError(f"{path}: cannot be written: its folder does not exist") from error
    except OSError as error:
        raise UsageError(f"{path}: cannot be written: {error.strerror}") from error
