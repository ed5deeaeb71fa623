"""The files, the database and the Python names that the pages' examples speak of."""

import shutil

import torch
from executorch.backends.arm.ethosu import EthosUCompileSpec
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower

import etdb
from tests.docs.pages import SAMPLE
from tests.support.boards import whole_run
from tests.support.cases import DATA
from tests.support.exports import build
from tests.support.llm_builds import build_files
from tests.support.phased import load_chat
from tests.support.quantized import calibration, quantized
from tests.support.quantized_models import ConvNet, make
from tests.support.retimed import retimed

CNN = "cnn_xnnpack"
COPIES = {
    "model.etrecord": f"{CNN}/model.etrecord",
    "model.pte": f"{CNN}/model.pte",
    "model.bpte": f"{CNN}/model.bpte",
    "pixel.etdp": f"{CNN}/run.etdp",
    "pixel.debug.bin": f"{CNN}/run.debug.bin",
    "model_pte.h": "../fuzz/seeds/model_pte.h",
    "device.log": "failures/embedding/kernel_index.log",
    "tables.etrecord": "failures/embedding/model.etrecord",
    "tables.pte": "failures/embedding/model.pte",
    "target": "msprobe/tensor_mode/target",
    "reference": "msprobe/tensor_mode/reference",
    "build/model.etrecord": "arm_cnn_u55/model.etrecord",
    "build/model.pte": "arm_cnn_u55/model.pte",
    "build/arm": "arm_cnn_u55/extra/arm",
    "build/arm/tag0": "arm_cnn_u55/extra/vela_tag0",
    "build/arm/tag1": "arm_cnn_u55/extra/vela_tag1",
}
OUTLIER = "block.conv1"
REASON = "WhyNoPartition: Node aten_native_group_norm_default was not partitioned because of this."


class Features(torch.nn.Module):
    """The build of one commit, with a module `features.3`."""

    def __init__(self):
        super().__init__()
        self.features = torch.nn.Sequential(*(torch.nn.Tanh() for _ in range(4)))

    def forward(self, x):
        return self.features(x)

    def example_inputs(self):
        return (torch.ones(1, 4),)


def make_workspace(folder):
    for name, source in COPIES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if (DATA / source).is_dir() else shutil.copy)(DATA / source, folder / name)
    for name, contents in build_files().items():
        if name.startswith(("before/", "after/", "runner.log")):
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(contents)
    main, branch, board = (retimed(CNN, (slowness,) * 8) for slowness in (1.0, 1.05, 2.0))
    (folder / "run.etdp").write_bytes(main)
    printed = whole_run(program_bytes=(folder / "model.pte").stat().st_size, dump=board)
    (folder / "uart.log").write_text(printed, encoding="utf-8")
    (folder / "partitioner.log").write_text(f"{REASON}\n", encoding="utf-8")
    (folder / "operators.txt").write_text("aten::native_group_norm.out\n", encoding="utf-8")
    files = quantized("int8", activation_outlier=OUTLIER).write(folder)
    for path, name in zip(files, ("int8", "fp32", "images"), strict=True):
        path.rename(folder / name)

    with etdb.connect(folder / "demo.etdb") as db:
        db.load(SAMPLE, model="demo")
    with etdb.connect(folder / "board.etdb") as db:
        db.load(folder / "uart.log", model="kws")
    with etdb.connect(folder / "llama.etdb") as db:
        load_chat(db)
    with etdb.connect(folder / "models.etdb") as db:
        db.load(DATA / "et1.0.1_cnn", model="before")
        db.load(DATA / "et1.6.0_cnn", model="after")
        db.load(folder / "build", folder / "build/arm", model="u55")
        made = build(Features, "portable")
        for model in ("mv2-1a2b3c", "net-1a2b3c"):
            db.load(made.record, made.program, made.dump, model=model, tags={"device": "pixel"})
        db.load(*folder.glob("model.*"), model="mv2")
        for run, dump in {"main": main, "branch": branch, "pixel": folder / "pixel.etdp"}.items():
            db.load(dump, model="mv2", run=run, tags={"device": "pixel", "governor": "performance"})
    for device, dump in {"pixel": folder / "pixel.etdp", "galaxy": main}.items():
        with etdb.connect(folder / f"{device}.etdb") as db:
            db.load(folder / "model.etrecord", folder / "model.pte", dump, model="mv2", run=device)


def python_names(db):
    """What a fragment of Python takes for granted."""
    module, x = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.ReLU()).eval(), torch.ones(1, 4)
    return {
        "db": db,
        "etdb": etdb,
        "torch": torch,
        "module": module,
        "reference": module,
        "rewritten": torch.nn.Sequential(module[0], torch.nn.ReLU6()),
        "x": x,
        "net": make(ConvNet, OUTLIER),
        "calibration": calibration(ConvNet),
        "example_inputs": (x,),
        "exported": torch.export.export(module, (x,)),
        "partitioner": XnnpackPartitioner(),
        "XnnpackPartitioner": XnnpackPartitioner,
        "EthosUCompileSpec": EthosUCompileSpec,
        "to_edge_transform_and_lower": to_edge_transform_and_lower,
    }
