"""Ways to damage a file, and to write flatbuffers that no exporter would."""

import random

import flatbuffers
import pytest

from etdb.ingest.decoding.span import FormatError, Span


def assert_cuts_are_refused(read, data):
    """Try every length near either end, and a spread of those between."""
    size = len(data)
    for length in {*range(48), *range(0, size, size // 60 + 1), *range(size - 48, size)}:
        with pytest.raises(FormatError, match="cut short"):
            read(Span.of_bytes(data[:length]))


def read_mutants(read, data, count=250):
    """What `read` returns for seeded mutants of `data`. It may raise only FormatError."""
    chance = random.Random(len(data))
    words = [0, 1, 4, 0xFFFF, 2**31 - 1, 2**31, 2**32 - 4, 2**32 - 1, len(data)]
    results = []
    for _ in range(count):
        mutant = bytearray(data)
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(data) // 4) * 4
            if chance.random() < 0.5:
                mutant[at : at + 4] = chance.choice(words).to_bytes(4, "little")
            else:
                mutant[at + chance.randrange(4)] = chance.randrange(256)
        try:
            results.append(read(Span.of_bytes(bytes(mutant))))
        except FormatError:
            continue
    assert 0 < len(results) < count, "some mutants should be read, and some refused"
    return results


class Writer(flatbuffers.Builder):
    def table(self, fields):
        """Write fields by slot: an offset, or a pair such as ("Int32", 7)."""
        self.StartObject(max(fields, default=0) + 1)
        for slot, field in fields.items():
            kind, value = field if isinstance(field, tuple) else ("UOffsetTRelative", field)
            getattr(self, f"Prepend{kind}Slot")(slot, value, None)
        return self.EndObject()

    def offsets(self, items):
        self.StartVector(4, len(items), 4)
        for item in reversed(items):
            self.PrependUOffsetTRelative(item)
        return self.EndVector()

    def span(self, root_fields, identifier=b"TEST"):
        self.Finish(self.table(root_fields), identifier)
        return Span.of_bytes(bytes(self.Output()))
