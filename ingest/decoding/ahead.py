"""Read large spans in other threads, so that their hashes and checksums are ready when needed.

Nothing depends on those threads. Whoever needs a result that none has begun, or that one failed to
get, computes it. So a thread may also fail to start, as it does when memory is short.
"""

import _thread
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from threading import Semaphore
from typing import Any, Protocol, TypeVar

#: Handing fewer bytes to a thread would take longer than reading them.
_LEAST_BYTES = 128 << 10
#: Each holds a chunk in memory, and a folder may have hundreds of large files.
_MOST_THREADS = 4

T = TypeVar("T")
Chunks = Iterable[bytes | memoryview]


class _Readable(Protocol):
    @property
    def size(self) -> int: ...

    def chunks(self) -> Chunks: ...


#: By digest and span. A job that fails gives None.
_Jobs = dict[tuple[Callable[[Chunks], Any], _Readable], Future[Any]]


class _BackgroundWork:
    def __init__(self) -> None:
        self.jobs: _Jobs = {}
        self._free_threads = Semaphore(_MOST_THREADS)
        self._is_stopped = False

    def start(self, jobs: _Jobs) -> None:
        if self._free_threads.acquire(blocking=False):
            self.jobs |= jobs
            # An executor would wait forever for a thread that has no memory for its first call.
            with suppress(RuntimeError):
                _thread.start_new_thread(self._run, (jobs,))

    def _run(self, jobs: _Jobs) -> None:
        for (digest, span), future in jobs.items():
            if future.set_running_or_notify_cancel():
                found = None
                with suppress(Exception):  # Whoever needs the result meets the same error, or none.
                    found = digest(self._until_stopped(span))
                future.set_result(found)
        self._free_threads.release()

    def _until_stopped(self, span: _Readable) -> Chunks:
        for chunk in span.chunks():
            if self._is_stopped:
                raise CancelledError
            yield chunk

    def stop(self) -> None:
        self._is_stopped = True
        wait([future for future in self.jobs.values() if not future.cancel()])


_work: ContextVar[_BackgroundWork | None] = ContextVar("work", default=None)


@contextmanager
def working_ahead() -> Iterator[None]:
    """Let `begin` use threads, which have stopped reading by the time the outermost block exits.

    A rejected file may be rewritten at once, and reading past its new end kills the process.
    """
    if _work.get() is not None:
        yield
        return
    work = _BackgroundWork()
    token = _work.set(work)
    try:
        yield
    finally:
        work.stop()
        _work.reset(token)


def begin(digest: Callable[[Chunks], object], spans: Iterable[_Readable]) -> None:
    """Start a thread that digests the large spans in order, unless too many are running."""
    if (work := _work.get()) is None:
        return
    wanted = ((digest, span) for span in spans if span.size >= _LEAST_BYTES)
    if new := [job for job in wanted if job not in work.jobs]:
        work.start({job: Future() for job in new})


def result(digest: Callable[[Chunks], T], span: _Readable) -> T:
    """Return `digest(span.chunks())`, from a thread if one has begun that."""
    work = _work.get()
    future: Future[T | None] | None = work.jobs.get((digest, span)) if work else None
    if future and not future.cancel() and (found := future.result()) is not None:
        return found
    return digest(span.chunks())
