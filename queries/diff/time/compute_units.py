"""Find the layers that a backend runs on another compute unit than before."""

from etdb.queries.diff.builds import Pair
from etdb.queries.diff.time.runs import Side
from etdb.store.folding import Folding
from etdb.store.names import listed
from etdb.store.rows import grouped
from etdb.text.words import joined
from etdb.timing.groups import module_of


def describe_moves(base: Side, new: Side, pair: Pair, folding: Folding) -> str:
    """Return a sentence for each kind of move. The runs state these, whatever their times are."""
    before, after = _units(base, pair.base, folding), _units(new, pair.new, folding)
    moves = grouped(
        ((before[module], units), module)
        for module, units in after.items()
        if before.get(module, units) != units
    )
    return "".join(
        f" Moved from the {old} to the {units}: {listed(sorted(modules))}."
        for (old, units), modules in sorted(moves.items())
    )


def _units(side: Side, method: str | None, folding: Folding) -> dict[str, str]:
    """Return each module's compute units, in words."""
    units = grouped(
        (module_of(event, folding=folding), event.compute_unit)
        for event in side.measurements.parts[str(method)]
        if event.compute_unit and event.operators
    )
    return {module: joined(sorted(set(own))) for module, own in units.items()}
