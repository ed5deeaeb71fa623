"""Real exports of models, and their profiles, cached on disk.

ExecuTorch takes seconds to import, so it is imported only for what the cache does not hold.
"""

import pickle
import tempfile
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import torch

from tests.support.cache import on_disk
from tests.support.models import instantiate

ITERATIONS = 5


@cache
def build(forward=None, lowering="xnnpack", seed=0, **others):
    """Export model classes as the methods of one program: `build(Cnn)`, `build(a=Cnn, b=Mlp)`.

    `lowering` is a key of `live_exports.PARTITIONERS`. Builds with different seeds differ only in
    weights. Tests share what this returns, so treat it as read-only.
    """
    classes = {"forward": forward, **others} if forward else others
    return Build(classes, seed, **_export(classes, lowering, seed))


@dataclass(frozen=True)
class Build:
    """One export. Its dictionaries are keyed by method name."""

    classes: dict
    seed: int
    record: bytes
    program: bytes
    #: What `planner.memory_plan` said of the first method.
    memory_plan: tuple
    pickled_delegation: bytes

    @cached_property
    def delegation(self):
        """What `get_delegation_info` said of the lowered graph."""
        return pickle.loads(self.pickled_delegation)

    @cached_property
    def modules(self):
        return instantiate(self.classes, self.seed)[0]

    @cached_property
    def inputs(self):
        return instantiate(self.classes, self.seed)[1]

    @cached_property
    def dump(self):
        """A profile of `ITERATIONS` iterations of each method."""
        return _profile(self.program, self.classes, self.seed)

    def profile(self, order):
        """Run the methods named in `order` on the real runtime, and return a new ETDump."""
        from tests.support import runtime

        return runtime.profile(self.program, [(name, self.inputs[name]) for name in order])

    def logged(self, cases):
        """Run `forward` on each tuple of inputs, and return the ETDump and its debug buffer."""
        from tests.support import runtime

        return runtime.log_values(self.program, [("forward", inputs) for inputs in cases])

    def bundle(self, cases, modules=None):
        """Bundle the program with `cases`: for each method, a list of input tuples.

        The expected outputs are what `modules` give, by default the build's own.
        """
        from executorch.devtools.bundled_program import config, core, serialize

        modules = modules or self.modules
        with torch.no_grad():
            suites = [
                config.MethodTestSuite(
                    name, [config.MethodTestCase(x, modules[name](*x)) for x in inputs]
                )
                for name, inputs in cases.items()
            ]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.pte")
            path.write_bytes(self.program)
            bundled = core.BundledProgram(None, suites, pte_file_path=str(path))
            return serialize.serialize_from_bundled_program_to_flatbuffer(bundled)


@on_disk
def _export(classes, lowering, seed):
    from tests.support.live_exports import live_build
    from tests.support.planner import memory_plan

    live = live_build(lowering=lowering, seed=seed, **classes)
    delegation = {  # As plain dictionaries, since pickle cannot save ExecuTorch's defaultdict.
        name: replace(info, delegation_by_operator=dict(info.delegation_by_operator))
        for name, info in live.delegation.items()
    }
    return {
        "record": live.record,
        "program": live.program,
        "memory_plan": memory_plan(live.manager.exported_program(next(iter(classes)))),
        "pickled_delegation": pickle.dumps(delegation),
    }


@on_disk
def _profile(program, classes, seed):
    from tests.support import runtime

    return runtime.profile(program, list(instantiate(classes, seed)[1].items()) * ITERATIONS)
