"""Run a command so that each Python that it starts writes its exports to a spool."""

import json
import os
import shutil
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Timer

from etdb.errors import UsageError
from etdb.recorder.hook.spool import Spool
from etdb.recorder.session import NO_PROGRAM

_PACKAGE = Path(__file__).parents[1]
#: The spool's folder for `hook/sitecustomize.py`, which names the other files in it too.
_STARTUP = "startup"
_FROM_KEYBOARD = ("SIGINT", "SIGQUIT")
_SIGNALS = (*_FROM_KEYBOARD, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
#: A signal to the process group has reached the command too, which gets this long to end by it.
_GRACE_SECONDS = 1


def run_command(words: Sequence[str], spool: Spool) -> int:
    """Run the command with etdb's own streams. Return its status, or minus the fatal signal."""
    startup = spool.folder / _STARTUP
    startup.mkdir()
    shutil.copy(_PACKAGE / "recorder" / "hook" / "sitecustomize.py", startup)
    (startup / "package.json").write_text(json.dumps([str(_PACKAGE)]), encoding="ascii")
    path = os.pathsep.join(filter(None, (str(startup), os.environ.get("PYTHONPATH"))))
    children: list[subprocess.Popen[bytes]] = []
    with _passing_on_signals(children):
        try:
            # The command also gets the descriptors that etdb was given, as from `3>file`.
            child = subprocess.Popen(words, env={**os.environ, "PYTHONPATH": path}, close_fds=False)
        except OSError as error:
            raise UsageError(f"cannot run {words[0]!r}: {error.strerror}") from error
        children.append(child)
        return child.wait()


def why_nothing(spool: Spool) -> str:
    """Say why the command left no export."""
    startup = spool.folder / _STARTUP
    if (startup / "failed").exists():
        cause = (startup / "failed").read_text(encoding="utf-8")
        return f"the script's ExecuTorch could not be watched ({cause})"
    unseen = (
        "etdb cannot watch a Python that is run with -E, -I or -S, with its PYTHONPATH replaced, "
        "or in a container"
    )
    if (startup / "started").exists():
        return f"{NO_PROGRAM}. {unseen}"
    return f"the command started no Python that loaded etdb's hook. {unseen}"


@contextmanager
def _passing_on_signals(children: list[subprocess.Popen[bytes]]) -> Iterator[None]:
    """Outlive the signals that are meant for the command, and see that it gets them."""

    def send(number: int) -> None:
        for child in children:
            child.send_signal(number)

    def handle(number: int, frame: object) -> None:
        if signal.Signals(number).name not in _FROM_KEYBOARD or not _has_keyboard():
            timer = Timer(_GRACE_SECONDS, send, [number])
            timer.daemon = True
            timer.start()

    with ExitStack() as restore:
        for number in (getattr(signal, name) for name in _SIGNALS if hasattr(signal, name)):
            # One that is ignored, as under nohup, must stay so for the command.
            if signal.getsignal(number) != signal.SIG_IGN:
                restore.callback(signal.signal, number, signal.signal(number, handle))
        yield


def _has_keyboard() -> bool:
    """Return whether etdb is in a terminal's foreground, where Ctrl-C reaches the command too."""
    if os.name == "nt":
        return True
    with suppress(OSError), Path(os.ctermid()).open("rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def end_by_signal(number: int) -> None:
    """End this process as the command ended, but without a core dump of its own."""
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError, ValueError):  # SIGKILL has no handler to reset.
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
