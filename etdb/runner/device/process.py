"""Start the user's command, wait for it, and leave none of it running if it is cut short.

The command gets a process group of its own. A shell waits beside it, reading a pipe from this
process, and ends that group when the pipe closes: at a timeout, at Ctrl-C, or if etdb is killed.
"""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

from etdb.errors import RunError

#: It is given only the group's number. The pause lets a script clean up.
_WATCH = 'read -r group || exit; read -r _; kill -TERM "-$group"; sleep 2; kill -KILL "-$group"'


def run_command(words: Sequence[str], log: Path, timeout: float) -> int | None:
    """Return the exit status: minus a signal's number if one ended it, or None at the timeout.

    Both output streams go to `log`. A pipe would stay open in any daemon that the command starts.
    """
    watcher, process = _start_watcher(), None
    try:
        with log.open("wb") as output:
            process = _start(words, output, watcher)
        status = process.wait(timeout)
        if watcher:
            watcher.kill()
        return status
    except subprocess.TimeoutExpired:
        return None
    finally:
        if watcher:
            watcher.communicate()
        if process:
            process.kill()
            process.wait()


def _start_watcher() -> "subprocess.Popen[bytes] | None":
    if os.name == "nt":  # It has neither that shell nor such groups.
        return None
    return subprocess.Popen(
        ["/bin/sh", "-c", _WATCH],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={"PATH": f"{os.defpath}{os.pathsep}{os.environ.get('PATH', '')}"},
        start_new_session=True,  # A signal to etdb's group must not reach it.
    )


def _start(
    words: Sequence[str], output: IO[bytes], watcher: "subprocess.Popen[bytes] | None"
) -> "subprocess.Popen[bytes]":
    watched: dict[str, Any] = {}
    if watcher and watcher.stdin:
        # The child names itself before it becomes the command, so it is never unwatched.
        pipe = watcher.stdin.fileno()
        watched["preexec_fn"] = lambda: os.write(pipe, b"%d\n" % os.getpid())
    try:
        return subprocess.Popen(
            words,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            **watched,
        )
    except OSError as error:
        if watcher:
            watcher.kill()
        raise RunError(_why_not_started(words[0], error)) from None


def _why_not_started(executable: str, error: OSError) -> str:
    said = f"the runner {executable!r} cannot be started"
    if not isinstance(error, FileNotFoundError):
        return f"{said}: {error.strerror}. A script needs `chmod +x`, and a first line with #!"
    if not Path(executable).is_file():
        return f"{said}: there is no such command. No shell reads it, so ~ and $NAME stay as typed"
    if Path(executable).name != executable:
        return f"{said}: its interpreter is missing, or it was built for another system"
    return f"{said}: it is not on the PATH; for the file in this folder, write ./{executable}"
