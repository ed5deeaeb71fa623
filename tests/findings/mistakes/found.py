"""Load an export and read its findings, or run it on the real runtime."""

import itertools
import re

import torch

from tests.support.mistaken import make

KINDS = (
    *("training_mode", "lost_state", "unshared_state", "input_layout", "dynamic_bound"),
    *("naive_plan", "unrolled_loop", "float64", "constant_work"),
)
_NUMBERS = itertools.count()


def mistakes(db, *files):
    """Load the files as a new model, and return its findings about mistakes at export."""
    name = f"model{next(_NUMBERS)}"
    db.load(*files, model=name)
    found = db.findings(name)
    return list(found[found.kind.isin(KINDS)].itertuples())


def mistake(db, kind, *files):
    """Return the one mistake that is found, which must be of this kind."""
    [found] = mistakes(db, *files)
    assert found.kind == kind
    return found


def figure(found, before):
    """Return the number that follows some words in a finding."""
    return int(re.search(before + r" ([\d,]+)", found.finding)[1].replace(",", ""))


def planned(db):
    """Return the planned bytes of the model that was loaded last."""
    return db.sql("select planned_bytes from build order by model_id").planned_bytes.iloc[-1]


def load_method(program):
    from executorch.runtime import Runtime

    return Runtime.get().load_program(program).load_method("forward")


def with_slow_kernel(program, model, kernel, nanoseconds):
    """Return a dump in which each call of one kernel takes this long, and the rest no time."""
    from tests.support.retimed import retimed
    from tests.support.runtime import profile

    return retimed(profile(program, [("forward", make(model)[1])]), (0,) * 3, kernel, nanoseconds)


def agrees_with_eager(program, model, inputs=None):
    """Return whether three calls on the real runtime give what the eager model does."""
    module, example = make(model)
    method, inputs = load_method(program), inputs or example
    with torch.no_grad():
        pairs = ((method.execute(inputs)[0], module.eval()(*inputs)) for _ in range(3))
        return all(torch.allclose(*pair, atol=1e-5) for pair in pairs)
