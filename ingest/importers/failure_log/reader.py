"""Find the failures in a log.

The runtime prints a failure from the inside out: the check that failed, then the instruction or
input at which it did, and then each caller's report of the error code.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from etdb.ingest.decoding.device_log import read_messages
from etdb.ingest.decoding.span import Span
from etdb.ingest.importers.failure_log.fields import fields_of
from etdb.ingest.importers.failure_log.patterns import (
    ANY_PATTERN,
    COMMON_WORDING,
    FOREIGN_BACKEND,
    HARMLESS_FILES,
    MAX_ERROR_CODE,
    OPTIONAL_METHODS,
    PATTERNS,
    ErrorPattern,
    Role,
    is_abort,
)
from etdb.ingest.importers.failure_log.prefixes import RuntimeLine, runtime_line
from etdb.ingest.records.failures import Failure
from etdb.values.failures import FailureCause, FailureKind

MAX_MESSAGES = 60  # Kept for one failure.
_MAX_CHECKS = 3  # Quoted as its failed check.
#: A backend may log its own progress as it gives up, so its check can be this many lines back.
_BACKEND_LINES = 20
#: Tells an error from progress, in a message that has no level.
_COMPLAINT = re.compile(r"error|fail|expect|not\b|must|invalid|unsupported|mismatch|!=", re.I)
_DELEGATES = (FailureKind.DELEGATE, FailureKind.DELEGATE_INIT)
_CALLS = (FailureKind.KERNEL, FailureKind.DELEGATE)
_OF_OPERANDS = (FailureKind.KERNEL, FailureKind.INPUT)
#: What fails before a method can be called.
_OF_LOADING = (FailureKind.PROGRAM, FailureKind.DATA_FILE, FailureKind.ABORT)
_CHECK_ROLES = (Role.CHECK, Role.FATAL)
#: The kinds whose own message says all.
_SELF_EXPLAINED = (
    FailureKind.MISSING_OPERATOR,
    FailureKind.MISSING_BACKEND,
    FailureKind.EXCLUDED_DTYPE,
)


class _ErrorMessage(NamedTuple):
    """An error message, with what it says."""

    line: RuntimeLine
    turn: int  # Its place among its process's messages.
    role: Role
    pattern: ErrorPattern | None
    fields: dict[str, Any]

    @property
    def kind(self) -> FailureKind | None:
        return self.pattern.kind if self.pattern else None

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
        self._pending: list[_ErrorMessage] = []  # The messages that no failure has yet.
        #: The failures of the latest call, and the patterns that have reported them.
        self._latest: list[Failure] = []
        self._reports: set[ErrorPattern | None] = set()
        self._listed: set[str | None] = set()  # Their kernels.
        self._turn = 0
        self._progressed_at = 0  # The turn of the last message that was no error.

    def read(self, line: RuntimeLine) -> None:
        entry = _entry(line, self._turn + 1)
        self._turn += line.is_marked or entry is not None
        if entry is None:
            if line.is_marked and line.is_error is False:
                self._progressed_at = self._turn
        elif entry.role is Role.REPORT:
            self._report(entry)
        elif entry.role is Role.SEQUEL and self._is_consequence(entry):
            self._add_to_latest(entry)
        elif entry.role in (Role.SITE, Role.SEQUEL):
            self._site(entry)
        elif entry.role is Role.TRAILER:
            self._add_to_latest(entry)
        else:
            self._hold(entry)
        if entry and is_abort(line.text):
            self._latest = []

    def finish(self) -> list[Failure]:
        self._release(len(self._pending))
        return self._failures

    def _hold(self, entry: _ErrorMessage) -> None:
        last = self._pending[-1] if self._pending else None
        if (
            last
            and last.cause is FailureCause.METHOD_POOL
            and entry.cause is FailureCause.TEMP_POOL
        ):
            # The allocator does not know which pool it is, and its caller may recover.
            self._pending[-1] = last._replace(role=Role.CHECK, pattern=entry.pattern)
        elif entry.kind:
            self._release(len(self._pending))
        self._pending.append(entry)
        if len(self._pending) > 2 * MAX_MESSAGES:
            self._release(MAX_MESSAGES)

    def _release(self, count: int) -> None:
        """Let go of the oldest pending messages. A fatal one among them is a failure of its own."""
        released, self._pending = self._pending[:count], self._pending[count:]
        for index, entry in enumerate(released):
            if entry.role is Role.FATAL:
                details = [each for each in released[index:] if each.role is Role.DETAIL]
                self._open(_failure([entry, *details], None))

    def _take(self, since: int, result: _ErrorMessage) -> list[_ErrorMessage]:
        """Return the pending messages after the turn `since` that can explain `result`."""
        self._release(sum(entry.turn <= since for entry in self._pending))
        taken, self._pending = self._pending, []
        return [entry for entry in taken if _can_explain(entry, result)]

    def _site(self, entry: _ErrorMessage) -> None:
        kind = entry.kind
        if entry.role is Role.SITE and kind in (*_CALLS, FailureKind.INPUT):
            # This method did load, so an error in loading was of an earlier attempt.
            ends = (i for i, each in enumerate(self._pending, 1) if each.kind in _OF_LOADING)
            self._release(max(ends, default=0))
        if kind in _SELF_EXPLAINED:
            details = [each for each in self._pending if each.role is Role.DETAIL]
            self._release(len(self._pending))
            earlier = details if kind is FailureKind.MISSING_OPERATOR else []
        elif kind in _DELEGATES:
            earlier = self._take(min(self._progressed_at, self._turn - _BACKEND_LINES), entry)
        else:
            earlier = self._take(self._progressed_at, entry)
        if entry.role is Role.SEQUEL and any(each.role is Role.FATAL for each in earlier):
            kind = None
        failure = _failure([*earlier, entry], kind)
        # One load lists every instruction that lacks a kernel, and then reports once.
        is_listing = self._latest and not self._reports and self._latest[0].kind is kind
        if kind is not FailureKind.MISSING_OPERATOR or not is_listing:
            self._open(failure)
        elif failure.logged_op not in self._listed:
            self._listed.add(failure.logged_op)
            self._latest.append(failure)
            self._failures.append(failure)

    def _report(self, entry: _ErrorMessage) -> None:
        if entry.code is None:
            return  # A status of 0 is success.
        is_new = entry.pattern in self._reports or not self._follows_failure()
        if is_new or self._latest[0].error_code not in (None, entry.code):
            # A runner may print its own progress between a fatal message and its report.
            fatal = [each.turn - 1 for each in self._pending if each.role is Role.FATAL]
            earlier = self._take(min(self._progressed_at, *fatal, self._turn), entry)
            self._open(_failure([*earlier, entry], None))
        else:
            self._add_to_latest(entry)
        self._reports.add(entry.pattern)

    def _follows_failure(self) -> bool:
        """Return whether a failure came before, and nothing since then begins another."""
        return bool(self._latest) and not any(each.kind for each in self._pending)

    def _is_consequence(self, entry: _ErrorMessage) -> bool:
        """Return whether a caller ignored the latest failure, and so ran into this message."""
        if not self._follows_failure() or entry.kind is FailureKind.ABORT:
            return self._follows_failure()
        latest = self._latest[0]
        return latest.kind is entry.kind and latest.failed_check != _wording(entry)

    def _open(self, failure: Failure) -> None:
        self._failures.append(failure)
        self._latest, self._reports, self._listed = [failure], set(), {failure.logged_op}

    def _add_to_latest(self, entry: _ErrorMessage) -> None:
        for failure in self._latest if entry.role is Role.REPORT else self._latest[-1:]:
            if failure.messages.count("\n") + 1 < MAX_MESSAGES:
                failure.messages += f"\n{entry.line.text}"
            if entry.role is Role.REPORT:
                failure.error_code = failure.error_code or entry.code
                failure.logged_method = failure.logged_method or entry.fields.get("logged_method")


def _entry(line: RuntimeLine, turn: int) -> _ErrorMessage | None:
    """Return what an error message says, or None for any other line."""
    if line.file.endswith(HARMLESS_FILES):
        return None
    # An application may pass the runtime's messages on under any tag, at any level.
    for pattern in PATTERNS if ANY_PATTERN.match(line.text) else ():
        if match := pattern.regex.match(line.text):
            entry = _ErrorMessage(line, turn, pattern.role, pattern, fields_of(match))
            return None if entry.role is Role.NOISE or _is_foreign(entry) else entry
    if not line.is_marked or line.is_error is False:
        return None
    is_check = line.is_error or _COMPLAINT.search(line.text)
    return _ErrorMessage(line, turn, Role.CHECK if is_check else Role.DETAIL, None, {})


def _is_foreign(entry: _ErrorMessage) -> bool:
    """Return whether a line that reads like the runtime's is more likely other software's."""
    line = entry.line
    if line.is_marked:
        return False
    if (entry.code or 0) > MAX_ERROR_CODE or FOREIGN_BACKEND.match(line.text):
        return True
    is_vague = entry.role in (Role.DETAIL, Role.CHECK) and not entry.cause
    return line.tag is not None and (is_vague or COMMON_WORDING.match(line.text) is not None)


def _can_explain(entry: _ErrorMessage, result: _ErrorMessage) -> bool:
    """Return False for a probe that the runtime recovered from, as its error code is another."""
    code = result.code
    if entry.cause is FailureCause.TEMP_POOL:
        return result.cause is None and code in (None, entry.code, 0x21, 0x31)
    if entry.cause is FailureCause.METHOD_POOL and result.kind in _OF_OPERANDS:
        return code == 0x21
    if entry.cause is FailureCause.UNREADABLE:
        return code in (None, 0x22)
    if entry.cause is FailureCause.NO_METHOD:
        is_probe = entry.fields["logged_method"].startswith(OPTIONAL_METHODS)
        return code == 0x12 and (not is_probe or "logged_method" in result.fields)
    return True


def _failure(entries: Sequence[_ErrorMessage], kind: FailureKind | None) -> Failure:
    """Return the failure that these messages tell. Without a `kind`, its checks decide that."""
    # A method that was only asked for is not the one that failed.
    called = entries[-1].fields.get("logged_method")
    entries = [
        entry
        for entry in entries
        if entry.cause is not FailureCause.NO_METHOD
        or (kind is None and called in (None, entry.fields["logged_method"]))
    ]
    entries = entries[-MAX_MESSAGES:]
    checks = list(_checks(entries))
    told = [entry for entry in entries if entry in checks or entry.role not in _CHECK_ROLES]
    fields: dict[str, Any] = {}
    for entry in told:
        fields |= entry.fields
    fields["error_code"] = next((entry.code for entry in reversed(told) if entry.code), None)
    decisive = next((entry for entry in reversed(told) if entry.cause), None)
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


def _checks(entries: Sequence[_ErrorMessage]) -> Iterator[_ErrorMessage]:
    """Yield the last few messages that say what was wrong, and the first with a known cause."""
    checks = [entry for entry in entries if entry.role in _CHECK_ROLES]
    known = [entry for entry in checks[:-_MAX_CHECKS] if entry.cause][:1]
    yield from (*known, *checks[-_MAX_CHECKS:])
    site = entries[-1]
    kind = None if site.role in _CHECK_ROLES else site.kind
    if kind in (FailureKind.ABORT, FailureKind.POOL) or (kind is FailureKind.INPUT and not checks):
        yield site


def _wording(entry: _ErrorMessage) -> str:
    return entry.line.text.removeprefix("RuntimeError: ").rstrip(":., ")


def _distinct(failures: Sequence[Failure]) -> list[Failure]:
    """Count the repeats of each failure, and leave out bare reports of one that is explained."""
    explained = {each.error_code: each for each in failures if not _is_bare(each)}
    methods: dict[tuple[object, ...], set[str]] = defaultdict(set)
    for failure in failures:
        methods[_identity(failure)].update(filter(None, [failure.logged_method]))
    distinct: dict[tuple[object, ...], Failure] = {}
    for failure in failures:
        fuller = explained.get(failure.error_code) if _is_bare(failure) else None
        if fuller and len({fuller.logged_method, failure.logged_method} - {None}) < 2:
            if not fuller.occurrences:  # The exception lists the messages that explain it.
                fuller.logged_method = fuller.logged_method or failure.logged_method
            continue
        identity = _identity(failure)
        # A log that is cut short lacks the last report, and so the method's name.
        if failure.logged_method is None and len(methods[identity]) == 1:
            [failure.logged_method] = methods[identity]
        first = distinct.setdefault((failure.logged_method, *identity), failure)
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
    return failure.kind, *where, *what, failure.cause or check
