"""Compare `etdb quantization`'s estimated shares with brute force, on a model of your own.

    python -m benchmarks.evidence.quantization_ranking DB NAME INPUTS [FLOAT]

Brute force evaluates the model with each quantizer alone, and with each left out. Quantizers that
follow another with the same scale are switched with it, and their shares are added to its share.
"""

import sys
import time

import numpy as np
import pandas as pd

from etdb.quantization.answer import QuantizationOptions, open_simulator
from etdb.quantization.harm import harm
from etdb.quantization.simulator import Simulator
from etdb.store import Store

TOP = 5


def scale_groups(simulator: Simulator) -> dict[int, set[int]]:
    groups, seen = {}, set()
    for id_ in simulator.quantizers:
        if id_ not in seen:
            groups[id_] = simulator.with_shared_scales([id_]) - seen
            seen |= groups[id_]
    return groups


def compare(estimate: pd.Series, squared_errors: pd.Series) -> str:
    measured = squared_errors.clip(lower=0) / squared_errors.clip(lower=0).sum()
    tops = [list(each.nlargest(TOP).index) for each in (estimate, measured)]
    place = list(measured.sort_values(ascending=False).index).index(tops[0][0]) + 1
    return (
        f"the estimate's first is number {place}; {len(set(tops[0]) & set(tops[1]))} of the top "
        f"{TOP} are the same; shares differ by at most "
        f"{100 * np.abs(estimate - measured).max():.1f} points"
    )


def main(db: str, name: str, inputs: str, reference: str | None = None) -> None:
    with Store(db).reading() as connection:
        options = QuantizationOptions(reference, inputs=[inputs])
        simulator = open_simulator(connection, name, options)
        start = time.perf_counter()
        found = harm(simulator, sums=simulator.tensor_errors())
        ranked = time.perf_counter()
        groups, everything = scale_groups(simulator), set(simulator.quantizers)
        alone = [simulator.errors(everything - own).relative_error ** 2 for own in groups.values()]
        brute_force = time.perf_counter() - ranked
        rest = [simulator.errors(own).relative_error ** 2 for own in groups.values()]
    table = pd.DataFrame(
        {
            "module": [simulator.quantizers[id_].module for id_ in groups],
            "kind": [simulator.quantizers[id_].kind for id_ in groups],
            "estimate": [sum(found.shares[id_] for id_ in own) for own in groups.values()],
            "alone": np.array(alone) / found.error**2,
            "left_out": 1 - np.array(rest) / found.error**2,
        }
    )
    print(f"{name}: {len(everything)} quantizers, {simulator.inputs.description}")
    print(
        f"error {found.error:.4f}; ranked in {ranked - start:.1f} s, "
        f"each alone in {brute_force:.1f} s"
    )
    print(table.nlargest(8, "estimate").round(3).to_string(index=False))
    for column in ("alone", "left_out"):
        print(f"{column}: {compare(table['estimate'], table[column])}")


if __name__ == "__main__":
    main(*sys.argv[1:])
