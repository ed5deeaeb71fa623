"""Rows for a bundled program's test sets and attachments."""

from __future__ import annotations

from etdb.ingest.formats.records.program import Bundle
from etdb.ingest.methods import Methods
from etdb.ingest.tensors import write_tensor
from etdb.store import schema as s
from etdb.store.literals import scalar_text
from etdb.store.writer import Writer

_ATTACHMENT_KINDS = {bytes: "bytes", int: "int", float: "double", bool: "bool", str: "string"}


def write_tests(writer: Writer, methods: Methods, bundle: Bundle, artifact_id: int) -> None:
    for case in bundle.cases:
        case_id = writer.add(
            s.test_case,
            artifact_id=artifact_id,
            method_id=methods.id_of(case.method),
            position=case.position,
        )
        for kind, values in (("input", case.inputs), ("expected_output", case.expected_outputs)):
            for position, value in enumerate(values):
                write_tensor(
                    writer,
                    value,
                    artifact_id=artifact_id,
                    test_case_id=case_id,
                    name=f"{case.method}/{case.position}/{kind}/{position}",
                    kind=kind,
                    position=position,
                )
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
