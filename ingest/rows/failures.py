"""Write and read back the rows of a run's failures."""

from collections.abc import Sequence

from msgspec.structs import asdict

from etdb.ingest.backends.libraries import BACKEND_LIBRARIES
from etdb.ingest.records.failures import Failure
from etdb.ingest.rows.artifacts import storable
from etdb.store import schema as s
from etdb.store.rows import Row
from etdb.store.writer import Writer
from etdb.values.failures import ERROR_CODES, FailureCause, FailureKind


def write_failures(writer: Writer, run_id: int, failures: Sequence[Failure]) -> None:
    for position, failure in enumerate(failures):
        name, meaning = ERROR_CODES.get(failure.error_code or 0, (None, None))
        library, option = BACKEND_LIBRARIES.get(failure.logged_backend or "", (None, None))
        columns = asdict(failure) | {
            "backend_library": library,
            "backend_option": option,
            "kind": failure.kind.value,
            "cause": failure.cause and failure.cause.value,
            "failed_check": failure.failed_check and storable(failure.failed_check),
            "messages": storable(failure.messages),
            "error_name": name,
            "error_meaning": meaning,
        }
        writer.add(s.run_failure, run_id=run_id, position=position, **columns)


def failure_of(row: Row) -> Failure:
    columns = {name: getattr(row, name) for name in Failure.__struct_fields__}
    columns |= {"kind": FailureKind(row.kind), "cause": row.cause and FailureCause(row.cause)}
    return Failure(**columns)
