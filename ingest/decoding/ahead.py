"""Read large spans in a second thread, so that their hashes and checksums are ready when needed.

Nothing depends on that thread. Whoever needs a result that it has not begun, or that it failed to
get, computes it. So the thread may also fail to start, as it does when memory is short.
"""

import _thread
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from queue import Empty, SimpleQueue
from threading import Lock
from typing import Any, Protocol, TypeVar

#: Handing fewer bytes to the thread would take longer than reading them.
_LEAST_BYTES = 128 << 10

T = TypeVar("T")
Chunks = Iterable[bytes | memoryview]


class _Readable(Protocol):
    @property
    def size(self) -> int: ...

    def chunks(self) -> Chunks: ...


@contextmanager
def working_ahead() -> Iterator[None]:
    """Let `begin` use a thread, which has stopped reading by the time the outermost block exits.

    A rejected file may be rewritten at once, and reading past its new end kills the process.
    """
    if _worker.get() is not None:
        yield
        return
    worker = _Worker()
    token = _worker.set(worker)
    try:
        yield
    finally:
        worker.stop()
        _worker.reset(token)


def begin(
    digest: Callable[[Chunks], object], spans: Iterable[_Readable], is_urgent: bool = False
) -> None:
    """Have the thread digest the large spans, in order. Urgent ones interrupt the others."""
    if (worker := _worker.get()) is None:
        return
    for span in spans:
        if span.size >= _LEAST_BYTES and (digest, span) not in worker.jobs:
            worker.add(_Job(digest, span), is_urgent)


def result(digest: Callable[[Chunks], T], span: _Readable) -> T:
    """Return `digest(span.chunks())`, from the thread if it has begun that."""
    worker = _worker.get()
    if worker is not None and (job := worker.jobs.pop((digest, span), None)):
        worker.help_with_others(job)
        job.claim.acquire()  # It is kept, so that the thread passes this job by.
        if job.results:
            found: T = job.results[0]
            return found
    return digest(span.chunks())


class _Job:
    def __init__(self, digest: Callable[[Chunks], object], span: _Readable) -> None:
        self.digest, self.span = digest, span
        self.claim = Lock()
        self.results: list[Any] = []


class _StoppedError(Exception):
    pass


class _Worker:
    def __init__(self) -> None:
        #: By digest and span, until their results are taken.
        self.jobs: dict[tuple[object, _Readable], _Job] = {}
        self._waiting: SimpleQueue[_Job | None] = SimpleQueue()
        self._urgent: deque[_Job] = deque()
        self._running = Lock()
        self._is_started = self._is_stopped = False

    def add(self, job: _Job, is_urgent: bool) -> None:
        self.jobs[job.digest, job.span] = job
        if is_urgent:
            self._urgent.append(job)
        self._waiting.put(job)
        if not self._is_started:
            self._is_started = True
            # `Thread.start` would wait forever for a thread that has no memory for its first call.
            with suppress(RuntimeError):
                _thread.start_new_thread(self._work, ())

    def help_with_others(self, awaited: _Job) -> None:
        """Do the jobs that wait, for as long as the thread is busy with `awaited`."""
        with suppress(Empty):
            while awaited.claim.locked() and (job := self._waiting.get_nowait()):
                self._run(job, job.span.chunks())

    def stop(self) -> None:
        self._is_stopped = True
        self._waiting.put(None)
        self._running.acquire()

    def _work(self) -> None:
        if not self._running.acquire(blocking=False):
            return
        try:
            with suppress(Exception):  # Whoever needs the result meets the same error, or none.
                while job := self._waiting.get():
                    self._run(job, self._until_stopped(job.span, yields_to_urgent=True))
        finally:
            self._running.release()

    def _run(self, job: _Job, chunks: Chunks) -> None:
        if job.claim.acquire(blocking=False):
            try:
                job.results = job.results or [job.digest(chunks)]
            finally:
                job.claim.release()

    def _until_stopped(self, span: _Readable, yields_to_urgent: bool = False) -> Chunks:
        for chunk in span.chunks():
            while yields_to_urgent and self._urgent:
                urgent = self._urgent.popleft()
                self._run(urgent, self._until_stopped(urgent.span))
            if self._is_stopped:
                raise _StoppedError
            yield chunk


_worker: ContextVar[_Worker | None] = ContextVar("worker", default=None)
