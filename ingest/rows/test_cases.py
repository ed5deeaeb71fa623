"""Write test cases, and a bundled program's attachments."""

from etdb.ingest.records.program import Bundle, TestCase
from etdb.ingest.rows.methods import Methods
from etdb.ingest.rows.tensors import write_tensor
from etdb.store import schema as s
from etdb.store.writer import Writer
from etdb.values.literals import scalar_text

_ATTACHMENT_KINDS = {bytes: "bytes", int: "int", float: "double", bool: "bool", str: "string"}


def write_tests(writer: Writer, methods: Methods, bundle: Bundle, artifact_id: int) -> None:
    for case in bundle.cases:
        write_case(writer, artifact_id, methods.id_of(case.method), "bundle", case)
    for attachment in bundle.attachments:
        content = attachment.value
        writer.add(
            s.attachment,
            artifact_id=artifact_id,
            method_id=None if attachment.method is None else methods.id_of(attachment.method),
            name=attachment.key,
            kind=_ATTACHMENT_KINDS[type(content)],
            literal=content.hex() if isinstance(content, bytes) else scalar_text(content),
        )


def write_record_cases(
    writer: Writer, methods: Methods, cases: dict[str, list[TestCase]], artifact_id: int
) -> None:
    for origin, own in cases.items():
        for case in own:
            write_case(writer, artifact_id, methods.id_of(case.method), origin, case)


def write_case(
    writer: Writer, artifact_id: int, method_id: int, origin: str, case: TestCase
) -> int:
    owners = {"artifact_id": artifact_id, "method_id": method_id}
    case_id = writer.add(s.test_case, **owners, origin=origin, position=case.position)
    shared = {"artifact_id": artifact_id, "test_case_id": case_id}
    prefix = f"{case.method}/{'' if origin == 'bundle' else origin}{case.position}"
    for kind, values in (("input", case.inputs), ("expected_output", case.expected_outputs)):
        for position, value in enumerate(values):
            name = f"{prefix}/{kind}/{position}"
            write_tensor(writer, value, **shared, name=name, kind=kind, position=position)
    return case_id
