"""Time `etdb quantization` on an int8 ResNet-18 at 224 px, and hold it to its targets.

    python -m benchmarks.quantization FOLDER

The weights and the images are random, so that nothing is downloaded. An outlier is planted, so that
the time includes confirming a suspect. Brute force is one evaluation for each quantizer and input,
with only that quantizer on, by the same evaluator and with the weights dequantized beforehand.
"""

import json
import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.measuring import BIN, MIB, compile_etdb, measure

FEW, MANY = 8, 32
OUTLIER = 100
MAX_SECONDS, MIN_SPEEDUP, MAX_MEMORY_GROWTH = 60, 5, 1.1


def make_files(folder: Path) -> None:
    import numpy as np
    import torch

    from benchmarks.inputs.pretrained import ResNet18, rescale
    from tests.support.quantizing import convert, lower

    torch.manual_seed(0)
    model, images = ResNet18(), torch.randn(MANY, 1, 3, 224, 224)
    with torch.no_grad():
        # Without real statistics, the signal fades from layer to layer and no outlier matters.
        torch.optim.swa_utils.update_bn([images[-4:, 0]], model)
        model.eval()
        rescale(model, (images[0],), model.layer2[1].bn1, model.layer2[1].conv2, OUTLIER)
    for count in (FEW, MANY):
        (folder / str(count)).mkdir(parents=True, exist_ok=True)
        for number, image in enumerate(images[:count]):
            np.save(folder / str(count) / f"{number}.npy", image)
    calibration = [(image,) for image in images[-2:]]
    quantized = convert(model, "int8", calibration)
    for name, module in (("float", model), ("int8", quantized)):
        (folder / f"{name}.etrecord").write_bytes(lower(module, calibration[0])[0])


def time_both(database: Path, inputs: Path) -> tuple[float, float, int]:
    """Return the seconds for the ranking and for brute force, and the number of quantizers."""
    import etdb
    from etdb.quantization.answer import QuantizationOptions, open_simulator
    from etdb.store import Store

    with etdb.connect(database) as db:
        db.quantization("int8", inputs=[inputs / "0.npy"])  # Neither side pays for the imports.
        start = time.perf_counter()
        db.quantization("int8", "float", inputs=[inputs])
    ranked = time.perf_counter()
    with Store(database).reading() as connection:
        options = QuantizationOptions("float", inputs=[inputs])
        simulator = open_simulator(connection, "int8", options)
        ids = set(simulator.quantizers)
        for id_ in ids:
            simulator.errors(off=ids - {id_})
    return ranked - start, time.perf_counter() - ranked, len(ids)


def in_child(function, *arguments):
    """Keep torch out of this process, whose memory would count in that of each command."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main(folder: Path) -> None:
    if not (folder / "int8.etrecord").exists():
        in_child(make_files, folder)
    compile_etdb()
    database, result = folder / "resnet.etdb", folder / "ranking.json"
    database.unlink(missing_ok=True)
    for name in ("float", "int8"):
        measure(BIN / "etdb", "load", database, folder / f"{name}.etrecord", "--model", name)
    command = (BIN / "etdb", "quantization", database, "int8", "float", "-o", result)
    few, many = (measure(*command, "--input", folder / str(count)) for count in (FEW, MANY))
    first = json.loads(result.read_text())[0]["module"]
    print(f"etdb quantization: {FEW} inputs {few}; {MANY} inputs {many}; first is {first}")
    ranking, brute_force, count = in_child(time_both, database, folder / str(FEW))
    print(
        f"in one process, {count} quantizers and {FEW} inputs: ranking {ranking:.1f} s, "
        f"brute force {brute_force:.1f} s, {brute_force / ranking:.1f} times as fast"
    )
    growth = (many.peak_bytes - few.peak_bytes) / MIB
    targets = {
        "the planted outlier is not first": first.startswith("layer2.1."),
        f"it takes over {MAX_SECONDS} s": few.seconds <= MAX_SECONDS,
        f"it is not {MIN_SPEEDUP} times as fast": brute_force >= MIN_SPEEDUP * ranking,
        f"memory grows by {growth:.0f} MiB": many.peak_bytes <= MAX_MEMORY_GROWTH * few.peak_bytes,
    }
    missed = [complaint for complaint, is_met in targets.items() if not is_met]
    sys.exit(f"missed: {'; '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main(Path(sys.argv[1], "quantization"))
