"""Dumps made to the conventions of the Core ML runtime, for the real exports in tests/data."""

import json
import random

from executorch.devtools.etdump import schema_flatcc as schema

from etdb.ingest.backends import backend_named
from etdb.ingest.decoding.span import Span
from etdb.ingest.importers.program.delegates import compiled_model
from etdb.ingest.importers.program.reader import read_program
from tests.support.cases import DATA
from tests.support.dumps import block, dump_of, in_backend, timed

CASES = DATA / "backends" / "coreml_builds"
#: In nanoseconds: each unit of an operation's cost, and loading the compute plan.
COST, PLAN = 10_000, 300_000_000
ALL_UNITS = ["NE", "CPU", "GPU"]


def blobs(program, method="forward"):
    """Return the model that each instruction of a method runs, or None if it is a kernel."""
    [own] = [each for each in read_program(Span.of_file(program)).methods if each.name == method]
    return [
        None if step.delegate is None else compiled_model(own.delegates[step.delegate])
        for step in own.instructions
    ]


def event_names(blob):
    """An operation that has no debug symbol is logged under its compiled name."""
    return [
        f"{op.output_name}:{'ios17.' * (op.debug_handle is None)}{op.op}"
        for op in backend_named("CoreMLBackend").read_ops(blob)
    ]


def _logged(name, instruction):
    """One float, at the start of the debug buffer."""
    value = schema.Value("Tensor", schema.Tensor(schema.ScalarType.FLOAT, [1], [1], 0), *[None] * 6)
    return schema.Event(None, None, schema.DebugEvent(None, 0, instruction, -1, name, value))


def profile(program, placed=None, slowdown=1, iterations=12, logs_values=False):
    """Profile `forward`. A convolution or linear layer costs 10, and any other operation 1.

    Casts run on the CPU. The rest is on the Neural Engine, unless `placed` gives the preferred
    and the supported units for a part of its event's name.
    """
    placed = {":cast": ("CPU", ["CPU", "GPU"])} | (placed or {})
    calls = [event_names(blob) for blob in blobs(program)]
    shuffle, blocks = random.Random(0).shuffle, []
    for number in range(iterations):
        events, clock = [], 100
        for instruction, names in enumerate(calls):
            start, inner = clock, []
            clock += 500 if number else PLAN
            for name in names:
                plain = name.replace("ios17.", "")
                output, _, op = plain.partition(":")
                units = (units for part, units in placed.items() if part in plain)
                preferred, supported = next(units, ("NE", ALL_UNITS))
                cost = 10 if op in ("conv", "linear") else 1
                plan = {"preferredComputeUnit": preferred, "supportedComputeUnits": supported}
                plan |= {"outputNames": [output], "operatorName": op, "estimatedCost": cost / 100}
                end = clock + cost * (COST * slowdown + number)
                inner.append(in_backend(name, clock, end, instruction, json.dumps(plan).encode()))
                clock = end
            shuffle(inner)
            inner += [_logged(names[-1], instruction)] * logs_values
            events += [*inner, timed("DELEGATE_CALL", start, clock, instruction)]
        blocks.append(block([*events, timed("Method::execute", 1, clock + 99)]))
    return dump_of(*blocks)
