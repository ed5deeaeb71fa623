"""Find the failures in a log.

The runtime prints a failure from the inside out: the check that failed, then the instruction or
input at which it did, and then each caller's report of the error code.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from etdb.ingest.decoding.device_log import read_messages
from etdb.ingest.decoding.span import Span
from etdb.ingest.importers.failure_log.fields import fields_of
from etdb.ingest.importers.failure_log.patterns import HARMLESS_FILES, PATTERNS, Pattern, Role
from etdb.ingest.importers.failure_log.prefixes import RuntimeLine, runtime_line
from etdb.ingest.records.failures import Failure
from etdb.values.failures import FailureCause, FailureKind

MAX_MESSAGES = 60  # Kept for one failure.
_MAX_CHECKS = 3  # Quoted as its failed check.
#: A backend may log its own progress as it gives up, so its check can be this many lines back.
_BACKEND_LINES = 20
_DELEGATES = (FailureKind.DELEGATE, FailureKind.DELEGATE_INIT)
_CALLS = (FailureKind.KERNEL, FailureKind.DELEGATE)
#: The kinds whose own message says all.
_SELF_EXPLAINED = (
    FailureKind.MISSING_OPERATOR,
    FailureKind.MISSING_BACKEND,
    FailureKind.EXCLUDED_DTYPE,
)


class _Entry(NamedTuple):
    """An error message, with what it says."""

    line: RuntimeLine
    turn: int  # Its place among its process's messages.
    role: Role
    pattern: Pattern | None
    fields: dict[str, Any]

    @property
    def cause(self) -> FailureCause | None:
        return self.pattern.cause if self.pattern else None

    @property
    def code(self) -> int | None:
        return self.fields.get("error_code") or (self.pattern.code if self.pattern else None)


def read_failures(span: Span) -> list[Failure]:
    """Return a log's distinct failures, in the order in which they first occur."""
    processes: dict[tuple[str | None, bool], _Process] = defaultdict(_Process)
    for line in map(runtime_line, read_messages(span)):
        if line.text:
            processes[line.process, line.is_repeat].read(line)
    found = []
    for (_, is_repeat), process in processes.items():
        for failure in process.finish():
            failure.occurrences = 0 if is_repeat else 1
            found.append(failure)
    return _distinct(sorted(found, key=lambda failure: failure.log_line or 0))


class _Process:
    """Gathers one process's messages into failures."""

    def __init__(self) -> None:
        self._failures: list[Failure] = []
        self._pending: list[_Entry] = []  # The messages that no failure has yet.
        #: The failures of the latest call, and the patterns that have reported them.
        self._latest: list[Failure] = []
        self._reports: set[Pattern | None] = set()
        self._turn = 0
        self._progressed_at = 0  # The turn of the last message that was no error.

    def read(self, line: RuntimeLine) -> None:
        self._turn += line.is_marked
        entry = _entry(line, self._turn)
        if entry is None:
            if line.is_marked and not line.is_error:
                self._progressed_at = self._turn
        elif entry.role is Role.REPORT:
            self._report(entry)
        elif entry.role is Role.SEQUEL and self._follows_failure():
            self._add_to_latest(entry)
        elif entry.role in (Role.SITE, Role.SEQUEL):
            self._site(entry)
        elif entry.role is Role.DETAIL and entry.line.text.startswith("arg "):
            self._add_to_latest(entry)
        else:
            self._hold(entry)

    def finish(self) -> list[Failure]:
        self._release(len(self._pending))
        return self._failures

    def _hold(self, entry: _Entry) -> None:
        last = self._pending[-1] if self._pending else None
        if (
            last
            and last.cause is FailureCause.METHOD_POOL
            and entry.cause is FailureCause.TEMP_POOL
        ):
            # The allocator does not know which pool it is, and its caller may recover.
            self._pending[-1] = last._replace(role=Role.CHECK, pattern=entry.pattern)
        elif entry.role is Role.FATAL:
            self._release(len(self._pending))
        self._pending.append(entry)
        self._progressed_at = min(self._progressed_at, entry.turn - 1)
        if len(self._pending) > 2 * MAX_MESSAGES:
            self._release(MAX_MESSAGES)

    def _release(self, count: int) -> None:
        """Let go of the oldest pending messages. A fatal one among them is a failure of its own."""
        released, self._pending = self._pending[:count], self._pending[count:]
        for index, entry in enumerate(released):
            if entry.role is Role.FATAL:
                details = [each for each in released[index:] if each.role is Role.DETAIL]
                self._open(_failure([entry, *details], None))

    def _take(self, since: int, code: int | None) -> list[_Entry]:
        """Return the pending messages after the turn `since` that can explain this error code."""
        self._release(sum(entry.turn <= since for entry in self._pending))
        taken, self._pending = self._pending, []
        return [entry for entry in taken if _can_explain(entry, code)]

    def _site(self, entry: _Entry) -> None:
        kind = entry.pattern.kind if entry.pattern else None
        if kind in _SELF_EXPLAINED:
            details = [each for each in self._pending if each.role is Role.DETAIL]
            self._release(len(self._pending))
            earlier = details if kind is FailureKind.MISSING_OPERATOR else []
        elif kind in _DELEGATES:
            earlier = self._take(min(self._progressed_at, self._turn - _BACKEND_LINES), entry.code)
        else:
            earlier = self._take(self._progressed_at, entry.code)
        failure = _failure([*earlier, entry], kind)
        # One load lists every instruction that lacks a kernel, and then reports once.
        is_listing = self._latest and not self._reports and self._latest[0].kind is kind
        if kind is not FailureKind.MISSING_OPERATOR or not is_listing:
            self._open(failure)
        elif all(each.logged_op != failure.logged_op for each in self._latest[:MAX_MESSAGES]):
            self._latest.append(failure)
            self._failures.append(failure)

    def _report(self, entry: _Entry) -> None:
        if entry.code is None:
            return  # A status of 0 is success.
        is_new = entry.pattern in self._reports or not self._follows_failure()
        if is_new or self._latest[0].error_code not in (None, entry.code):
            if not any(each.role is Role.FATAL for each in self._pending):
                earlier = self._take(self._progressed_at, entry.code)
            else:  # A runner may print its own progress before it reports.
                earlier = self._take(-1, entry.code)
            self._open(_failure([*earlier, entry], None))
        else:
            self._add_to_latest(entry)
        self._reports.add(entry.pattern)

    def _follows_failure(self) -> bool:
        """Return whether a failure came before, and nothing since then begins another."""
        return bool(self._latest) and not any(each.role is Role.FATAL for each in self._pending)

    def _open(self, failure: Failure) -> None:
        self._failures.append(failure)
        self._latest, self._reports = [failure], set()

    def _add_to_latest(self, entry: _Entry) -> None:
        for failure in self._latest[:MAX_MESSAGES]:
            if failure.messages.count("\n") + 1 < MAX_MESSAGES:
                failure.messages += f"\n{entry.line.text}"
            if entry.role is Role.REPORT:
                failure.error_code = failure.error_code or entry.code
                failure.logged_method = failure.logged_method or entry.fields.get("logged_method")


def _entry(line: RuntimeLine, turn: int) -> _Entry | None:
    """Return what an error message says, or None for any other line."""
    if line.file.endswith(HARMLESS_FILES):
        return None
    # An application may pass the runtime's messages on under any tag, at any level.
    for pattern in PATTERNS:
        if match := pattern.regex.match(line.text):
            is_vague = pattern.role is Role.DETAIL or (
                pattern.role is Role.CHECK and not pattern.cause
            )
            if pattern.role is Role.NOISE or (is_vague and line.process and not line.is_marked):
                return None
            return _Entry(line, turn, pattern.role, pattern, fields_of(match))
    return _Entry(line, turn, Role.CHECK, None, {}) if line.is_marked and line.is_error else None


def _can_explain(entry: _Entry, code: int | None) -> bool:
    """Return False for a probe that the runtime recovered from, as its error code is another."""
    if entry.cause is FailureCause.TEMP_POOL:
        return code in (None, 0x20, 0x21, 0x31)
    return entry.cause is not FailureCause.NO_METHOD or code == 0x12


def _failure(entries: Sequence[_Entry], kind: FailureKind | None) -> Failure:
    """Return the failure that these messages tell. Without a `kind`, its checks decide that."""
    if kind is not None:
        entries = [entry for entry in entries if entry.cause is not FailureCause.NO_METHOD]
    entries = entries[-MAX_MESSAGES:]
    checks = list(_checks(entries))
    told = [entry for entry in entries if entry in checks or entry.role not in _CHECK_ROLES]
    fields: dict[str, Any] = {}
    for entry in told:
        fields |= entry.fields
    fields["error_code"] = next((entry.code for entry in reversed(told) if entry.code), None)
    decisive = next((entry.pattern for entry in reversed(told) if entry.cause), None)
    cause = decisive.cause if decisive else None
    if cause is FailureCause.METHOD_POOL and kind in _CALLS:
        cause = FailureCause.TEMP_POOL  # No other pool is used once a method runs.
    return Failure(
        kind or (decisive.kind if decisive else None) or FailureKind.ERROR,
        "; ".join(dict.fromkeys(_wording(entry) for entry in checks)) or None,
        cause,
        log_line=(checks or entries[-1:])[0].line.number,
        messages="\n".join(entry.line.text for entry in entries),
        **fields,
    )


_CHECK_ROLES = (Role.CHECK, Role.FATAL)


def _checks(entries: Sequence[_Entry]) -> Iterator[_Entry]:
    """Yield the last few messages that say what was wrong, and the first with a known cause."""
    checks = [entry for entry in entries if entry.role in _CHECK_ROLES]
    known = [entry for entry in checks[:-_MAX_CHECKS] if entry.cause][:1]
    yield from (*known, *checks[-_MAX_CHECKS:])
    site = entries[-1]
    kind = site.pattern.kind if site.pattern and site.role not in _CHECK_ROLES else None
    if kind in (FailureKind.ABORT, FailureKind.POOL) or (kind is FailureKind.INPUT and not checks):
        yield site


def _wording(entry: _Entry) -> str:
    return entry.line.text.removeprefix("RuntimeError: ").rstrip(":., ")


def _distinct(failures: Sequence[Failure]) -> list[Failure]:
    """Count the repeats of each failure, and leave out bare reports of one that is explained."""
    explained = {each.error_code: each for each in failures if not _is_bare(each)}
    distinct: dict[tuple[object, ...], Failure] = {}
    for failure in failures:
        fuller = explained.get(failure.error_code) if _is_bare(failure) else None
        if fuller and len({fuller.logged_method, failure.logged_method} - {None}) < 2:
            continue
        first = distinct.setdefault(_identity(failure), failure)
        if first is not failure:
            first.occurrences += failure.occurrences
    for failure in distinct.values():
        failure.occurrences = max(failure.occurrences, 1)
    return list(distinct.values())


def _is_bare(failure: Failure) -> bool:
    return failure.kind is FailureKind.ERROR and failure.failed_check is None


def _identity(failure: Failure) -> tuple[object, ...]:
    """Return what repeats share. The values in a check may differ, as an index does."""
    check = "".join(each for each in failure.failed_check or "" if not each.isdigit())
    where = (failure.logged_instruction, failure.logged_op, failure.logged_input)
    what = (failure.logged_backend, failure.logged_dtype, failure.error_code)
    return failure.kind, failure.logged_method, *where, *what, failure.cause or check
