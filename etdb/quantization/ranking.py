"""Evaluate a simulator, and return the table of quantizers or of outputs."""

import pandas as pd

from etdb.quantization import tables, verdict
from etdb.quantization.harm import harm
from etdb.quantization.outputs import Errors
from etdb.quantization.simulator import Simulator
from etdb.quantization.tables import Measures, finite
from etdb.store.folding import Folding
from etdb.values.frames import frame

_OUTPUT_COLUMNS = {
    "method": str,
    "output": str,
    "dtype": str,
    "shape": str,
    "relative_error": float,
    "sqnr_db": float,
    "read_as": str,
    "top1_agreement_pct": float,
    "kl_divergence": float,
    "inputs": str,
}


def rank(
    simulator: Simulator, listed: pd.DataFrame, folding: Folding
) -> tuple[pd.DataFrame, Errors]:
    """Return the list with each quantizer's harm, and the outputs' errors measured on the way."""
    sums = simulator.tensor_errors()
    found = harm(simulator, sums=sums)
    (headline, *lines), causes = verdict.of_ranking(simulator, found, sums, folding)
    measures = {}
    for id_, share in found.shares.items():
        own = sums[id_]
        channel, channel_sqnr = own.worst_channel()
        measures[id_] = Measures(
            100 * share,
            finite(own.sqnr_db),
            own.clipped_pct,
            channel,
            finite(channel_sqnr),
            id_ in causes,
        )
    table = tables.with_measures(listed, measures, simulator.inputs.description)
    table.attrs.update(headline=headline, lines=lines, relative_error=found.error)
    return table, found.errors


def outputs_frame(simulator: Simulator, errors: Errors) -> pd.DataFrame:
    method = simulator.stage.method
    rows = [
        (
            *(method, each.output.name, each.output.value.dtype, each.output.value.shape),
            *(each.relative_error, finite(each.sqnr_db), each.output.scores),
            *(each.agreement_pct, each.kl_divergence, simulator.inputs.description),
        )
        for each in errors.outputs
    ]
    table = frame(rows, _OUTPUT_COLUMNS)
    headline, *lines = verdict.of_outputs(simulator, errors)
    table.attrs.update(headline=headline, lines=lines, relative_error=errors.relative_error)
    return table
