"""Measure how often `etdb llm` is wrong about decode slowing with position, on real noise.

Give it runs in which attention really grows. Each is cut into shorter runs. With the growing layers
left out, every layer that is named is a false report. With them, it should name them and no other.
Last, a line through the first steps is extended to the end, and compared with the times there.
"""

import argparse
from collections import Counter

import numpy as np

import etdb
from etdb.queries.choice import llm_run
from etdb.queries.llm.growth import (
    GROWS,
    QUANTILE,
    DecodeSteps,
    LayerTimes,
    decode_steps,
    judge_growth,
    layer_times,
)
from etdb.store.folding import Folding, read_folding
from etdb.timing.measure import Measurements
from etdb.timing.phases import DECODE
from etdb.timing.recording import Recording

LENGTHS = (32, 64, 128, 256)


def named(steps: DecodeSteps, layers: LayerTimes, window: slice) -> set[str]:
    own = {label: times[window] for label, times in layers.items()}
    cut = steps._replace(positions=steps.positions[window], times=np.sum([*own.values()], axis=0))
    return {layer.name for layer in judge_growth(cut, own, Folding({})).layers if layer.grows}


def report(steps: DecodeSteps, layers: LayerTimes, growing: str) -> None:
    flat = {label: times for label, times in layers.items() if growing not in label[0]}
    truth = {label[0] for label in layers.keys() - flat.keys()}
    count = steps.times.size
    for length in (each for each in LENGTHS if each <= count):
        counts: Counter[str] = Counter()
        for start in range(0, count - length + 1, length // 2):
            window = slice(start, start + length)
            found = named(steps, layers, window)
            counts["cuts"] += 1
            counts["found"] += found == truth
            counts["wrong layer"] += bool(found - truth)
            counts["false, with no growth"] += bool(named(steps, flat, window))
        print(f"  {length} steps: {dict(counts)}")
    end = slice(-count // 10, None)
    real = np.quantile(sum(t[end] for label, t in layers.items() if label not in flat), QUANTILE)
    for part in (2, 4, 8):
        first = slice(count // part)
        cut = steps._replace(positions=steps.positions[first], times=steps.times[first])
        growth = judge_growth(cut, {label: t[first] for label, t in layers.items()}, Folding({}))
        if growth.verdict == GROWS and growth.line:
            # The other layers show how much slower the machine itself is by the end.
            quartiles = np.array(
                [[np.quantile(t[at], QUANTILE) for at in (first, end)] for t in flat.values()]
            )
            slowness = np.median([late / early for early, late in quartiles if early > 0])
            error = slowness * growth.line.at(float(np.median(steps.positions[end]))) / real - 1
            print(f"  extended from the first 1/{part}: {error:+.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("db")
    parser.add_argument("runs", nargs="+", metavar="MODEL@RUN")
    parser.add_argument(
        "--growing", default="SDPA", help="Text in the names of the layers that grow."
    )
    arguments = parser.parse_args()
    with etdb.connect(arguments.db) as db, db._store.reading() as connection:
        for name in arguments.runs:
            model, run = llm_run(connection, name)
            decode = Measurements(Recording(connection, run).by_phase(DECODE)[0])
            [method] = decode.selected
            layers = layer_times(decode, method, read_folding(connection, model.id))
            print(name)
            report(decode_steps(decode, method), layers, arguments.growing)


if __name__ == "__main__":
    main()
