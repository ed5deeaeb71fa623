"""The names of planned tensors that one delegate writes, and that look alike."""

import torch
from click.testing import CliRunner
from torch import nn

from etdb.cli import main
from tests.support.exports import build


class FourHeads(nn.Module):
    """Two heads have a CPU kernel each to read them, and two share one."""

    def __init__(self):
        super().__init__()
        self.stem, self.a, self.b, self.c, self.d = (nn.Linear(8, 8) for _ in range(5))

    def forward(self, x):
        x = self.stem(x)
        a, b, c, d = self.a(x), self.b(x), self.c(x), self.d(x)
        return torch.erf(b), torch.cumsum(a, 1), torch.atan2(c, d)

    def example_inputs(self):
        return (torch.randn(2, 8),)


def test_they_are_told_apart_by_their_readers_or_not_at_all(db):
    built = build(FourHeads, "xnnpack")
    db.load(built.record, built.program)
    kernels = db.memory(by="instruction").set_index("instruction").name
    heads = db.memory(by="tensor").query("written_by == 'XnnpackBackend 0'")
    heads = heads.assign(reader=heads.last_instruction.map(kernels))
    assert sorted(zip(heads.reader, heads.module, heads.name.notna(), strict=True)) == [
        ("aten::atan2.out", "(top level)", False),
        ("aten::atan2.out", "(top level)", False),
        ("aten::cumsum.out", "a", True),
        ("aten::erf.out", "b", True),
    ]


def test_people_are_told_what_writes_a_tensor_without_a_name(db, db_path):
    db.load(build(FourHeads, "xnnpack").program)
    assert db.memory(by="tensor").name.isna().all()
    command = ["memory", str(db_path), "--by", "tensor", "--format", "markdown"]
    printed = CliRunner().invoke(main, command).stdout
    assert printed.count("(output of XnnpackBackend 0)") == 4
    assert "(output of aten::erf.out)" in printed
    assert "(input)" in printed
