"""Temporary files and folders that are removed even if the process is killed.

A killed process cannot clean up, so a shell waits beside it and does. The shell reads a pipe whose
other end only this process holds, and which the system closes however the process ends.
"""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from weakref import WeakValueDictionary, finalize

#: It tries again, in case a child process was still writing in a folder.
_SWEEP = 'read -r _; rm -rf -- "$1"* || { sleep 2; rm -rf -- "$1"*; }'


class _Sweeper:
    """Removes every path that starts with `prefix`, if this process ends while the object lives."""

    def __init__(self, folder: Path) -> None:
        import subprocess  # Here, to keep it out of `etdb --help`.

        self.prefix = folder.absolute() / f".etdb-{os.urandom(8).hex()}-"
        with suppress(OSError):  # Without a shell, as on Windows, a kill leaves the files.
            shell = subprocess.Popen(
                ["/bin/sh", "-c", _SWEEP, "etdb-sweeper", self.prefix],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={"PATH": f"{os.defpath}{os.pathsep}{os.environ.get('PATH', '')}"},
                start_new_session=True,  # A signal to our process group must not reach it.
            )
            dismissal = ExitStack()
            dismissal.enter_context(shell)
            dismissal.callback(shell.kill)
            finalize(self, dismissal.close).atexit = False


#: By process and folder, since an export has a draft for each of its many files at once.
_sweepers: WeakValueDictionary[tuple[int, Path], _Sweeper] = WeakValueDictionary()


@contextmanager
def scratch_path(folder: Path) -> Iterator[Path]:
    """Yield an unused, hidden path in `folder`. Whatever is there at the end is removed."""
    key = os.getpid(), folder.absolute()
    sweeper = _sweepers.get(key) or _sweepers.setdefault(key, _Sweeper(folder))
    path = Path(f"{sweeper.prefix}{os.urandom(4).hex()}.tmp")
    try:
        yield path
    finally:
        with suppress(OSError):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        del sweeper  # A traceback would keep it.


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield a new, private folder in `TMPDIR`, which is removed at the end."""
    with scratch_path(Path(tempfile.gettempdir())) as folder:
        folder.mkdir(mode=0o700)
        yield folder
