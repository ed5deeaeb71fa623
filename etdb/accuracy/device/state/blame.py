"""Put a difference down to a buffer whose start the program does not store."""

from collections.abc import Sequence

from msgspec.structs import replace

from etdb.accuracy.compare.results import CAUSE, DRIFT, LOST_START, Divergence, StepResult
from etdb.accuracy.device.evidence import layer_name
from etdb.accuracy.device.state.starts import LostStart, how_to_store
from etdb.store.rows import Row
from etdb.timing.events import source_line


def blame_lost_start(
    result: StepResult, lost: Sequence[LostStart], from_zeros: StepResult | None = None
) -> None:
    """Name a lost start as the cause, if starting from zeros removes the difference.

    Failing that, name it if the difference arises where the buffer is read. `from_zeros` is the
    same comparison with zeros in the lost buffers.
    """
    found = result.divergence
    if found is None or not result.diverges or not lost:
        return
    read = [each for each in lost if any(_is_suspected(found, op) for op in each.readers)]
    if from_zeros and not from_zeros.diverges:
        evidence = "the device agrees with a graph that starts it at zero"
    elif not read:
        return
    elif from_zeros:
        evidence = "zeros do not explain the device's values, so there may be a second fault too"
    else:
        evidence = "the difference arises where it is read"
    first, node = [*read, *lost][0], found.node.target
    node.name = f"start of {first.name}"  # The row is a call's, and that call is not at fault.
    for reader in first.readers[:1]:
        node.module = first.module or reader.module
        node.source = source_line(reader.file, reader.line) if reader.file else None
        node.code = reader.code
    why = f"{first.name} {first.described} in the model, and {evidence}"
    cause = Divergence(found.node, found.output, LOST_START, why, CAUSE, layer=first.name)
    result.divergence = replace(cause, fix=how_to_store(lost))


def _is_suspected(found: Divergence, reader: Row) -> bool:
    node = found.node.target
    if found.region:
        return layer_name(reader) in found.region.layers
    if found.kind == DRIFT or found.origin == "parameters":
        return False
    is_own = node.operator_id == reader.id if node.operator_id else node.module == reader.module
    return bool(found.kind == CAUSE and is_own)
