"""Run functions in a process whose memory, and CPU time for each call, are capped."""

import faulthandler
import multiprocessing
import os
import resource
import signal
import tempfile
import traceback
from pathlib import Path

CPU_SECONDS = 20
MEMORY_BYTES = 2 << 30  # Of the heap. Mapped files and libraries do not count.


class Finding(AssertionError):
    """The call raised, crashed or ran out of CPU time. The message is its traceback."""


class Worker:
    """The process is kept from call to call, and started again after it dies."""

    def __init__(self, warm_up=None, cpu_seconds=CPU_SECONDS):
        self._cpu_seconds = cpu_seconds
        self._warm_up = warm_up
        self._process = None
        self._folder = tempfile.TemporaryDirectory()
        self._last_words = Path(self._folder.name) / "traceback"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop()
        self._folder.cleanup()

    def call(self, function, *arguments):
        if self._process is None:
            self._start()
        self._pipe.send((function, arguments, self._cpu_seconds))
        try:
            failure, result = self._pipe.recv()
        except EOFError:
            self._process.join()
            code = self._process.exitcode
            self._stop()
            how = (
                f"took over {self._cpu_seconds} s of CPU" if code == -signal.SIGPROF else "crashed"
            )
            raise Finding(f"{self._last_words.read_text()}It {how} ({code}).") from None
        if failure:
            if "MemoryError" in failure:  # With its heap still full, it could hang in a later call.
                self._stop()
            raise Finding(failure)
        return result

    def _start(self):
        context = multiprocessing.get_context("spawn")  # A fork would inherit torch's heap.
        self._pipe, far_end = context.Pipe()
        arguments = (far_end, self._last_words, self._warm_up)
        self._process = context.Process(target=_serve, args=arguments, daemon=True)
        self._process.start()
        far_end.close()

    def _stop(self):
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._pipe.close()
            self._process = None


def _serve(pipe, last_words, warm_up):
    tempfile.tempdir = str(last_words.parent)  # Removed even if this process is killed.
    # These reserve memory by the core or by the gigabyte, which the cap would count.
    os.environ.update(OMP_NUM_THREADS="1", ARROW_DEFAULT_MEMORY_POOL="system")
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if warm_up:
        warm_up()
    with last_words.open("w") as file:
        faulthandler.enable(file)
        faulthandler.register(signal.SIGPROF, file, chain=True)  # Which then ends the process.
        while True:
            function, arguments, cpu_seconds = pipe.recv()
            signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
            try:
                pipe.send((None, function(*arguments)))
            except Exception:
                pipe.send((traceback.format_exc(-12), None))
            signal.setitimer(signal.ITIMER_PROF, 0)
