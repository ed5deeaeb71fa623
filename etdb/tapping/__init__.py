"""Make values inside a model extra outputs, so that they can be seen inside a delegate."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from etdb.errors import UsageError
from etdb.extras import require

if TYPE_CHECKING:
    from torch.export import ExportedProgram


def tap(
    program: ExportedProgram, modules: str | Sequence[str], *, inputs: bool = True
) -> ExportedProgram:
    """Return a copy of `program` that also returns the values into and out of the `modules`.

    Lower it as usual, with an ETRecord, and run it. `accuracy` then compares each of these values,
    even those inside a delegate. If the model is quantized, tap it after `convert_pt2e`.

    Tapping can change how a backend fuses layers, so a fault may vanish, and the build's times and
    memory are not those of the untapped one.

    Args:
        program: What `torch.export.export` returned. It is left as it was, and shares its weights
            with the copy.
        modules: Paths of modules, or shell patterns such as `layer2.*`.
        inputs: Also return the model's inputs, so that a dump of the outputs alone is enough.

    Returns:
        A program that returns `{"outputs": ..., "etdb_taps": {name: tensor}}`. On the runtime, the
        model's own outputs come first.
    """
    torch = require("torch", "torch")
    require("executorch.devtools.intermediate_output_tap", "executorch")
    from etdb.tapping.rewrite import with_taps

    if not isinstance(program, torch.export.ExportedProgram):
        kind = type(program).__name__
        raise UsageError(f"tap takes what torch.export.export returns, not a {kind}")
    patterns = [modules] if isinstance(modules, str) else list(modules)
    if not patterns or not all(isinstance(pattern, str) for pattern in patterns):
        raise UsageError('give the paths of the modules to tap, such as ["layer2.*"], or ["*"]')
    return with_taps(program, patterns, inputs)
