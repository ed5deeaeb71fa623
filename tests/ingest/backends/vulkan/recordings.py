"""The Vulkan recordings in tests/data, and what their shaders really belong to."""

import csv
import re

from tests.support.cases import DATA
from tests.support.dumps import block, dump_of, in_backend, timed

CASES = ("twins", "llama", "assorted", "int8", "weight_only")


def path(case, name):
    return DATA / "backends" / "vulkan" / case / name


def files(case, *names):
    return [path(case, name) for name in names or ("model.etrecord", "model.pte", "run.etdp")]


def origins(case):
    """By instruction and dispatch, the call that ran each shader and the node it was made from."""
    with path(case, "origins.csv").open(encoding="utf-8") as file:
        return {
            (int(row["instruction"]), int(row["dispatch"])): row for row in csv.DictReader(file)
        }


def shaders(db):
    """Each shader, with its instruction and dispatch, and a row for each of its operators."""
    rows = db.sql(
        "SELECT event.name, instruction_position, kernel, part_name, stated_op,"
        " operator.name AS node, operator.op, operator.wrapped_op, module, source_id"
        " FROM event LEFT JOIN event_operator ON event_id = event.id"
        " LEFT JOIN operator ON operator.id = operator_id"
        " WHERE kind = 'backend' AND event.name NOT LIKE 'ETVK%' ORDER BY event.id"
    )
    rows["dispatch"] = rows["name"].str.extract(r"(\d+)\}?$").astype(int)
    return rows.groupby(["instruction_position", "dispatch"])


def without_node_ids(name):
    """A shader's name as ExecuTorch 1.1 to 1.4 write it."""
    return re.sub(r'"delegate_node_id": \d+, ', "", name)


def without_operator(name):
    return re.sub(r'"operator": .*\}, (?="kernel_name")', "", name)


def numbered(name):
    """A shader's name as ExecuTorch wrote it up to 1.0."""
    return re.sub(r'.*"kernel_name": "(\w+)".*"dispatch_id": (\d+)\}', r"\1_\2", name)


def renamed(case, rename):
    """A dump of one iteration of a case's events, with its shaders renamed."""
    from executorch.devtools.etdump.serialize import deserialize_from_etdump_flatcc

    dump = deserialize_from_etdump_flatcc(path(case, "run.etdp").read_bytes())
    execution = next(each for each in dump.run_data if each.name == "Execute")
    for event in execution.events:
        if event.profile_event and (name := event.profile_event.delegate_debug_id_str):
            event.profile_event.delegate_debug_id_str = rename(name)
    return dump_of(execution)


def one_call(*names):
    """A dump of one delegate call, with an event of 1,000 ticks for each name."""
    events = [in_backend(name, 1000 * at + 1, 1000 * at + 1001) for at, name in enumerate(names)]
    end = 1000 * len(names) + 10
    return dump_of(
        block([*events, timed("DELEGATE_CALL", 1, end, 0), timed("Method::execute", 1, end)])
    )
