"""Describe the calls of a generation."""

import pandas as pd

from etdb.notes import warn
from etdb.runner.llm.plan import Generation
from etdb.runner.process import ChildResult
from etdb.text.arguments import option
from etdb.values.frames import frame

_COLUMNS = {"phase": str, "token_count": int, "token_position": int, "next_token": int}


def with_tokens(table: pd.DataFrame, generation: Generation, result: ChildResult) -> pd.DataFrame:
    """Add to each case's rows its phase, its tokens, and the token that its logits chose."""
    if result.nan_case is not None:
        step = generation.steps[result.nan_case]
        warn(
            f"the logits hold NaN, first in the {step.phase} call at position {step.start}, so the "
            f"reply is meaningless. Run with {option('intermediates', True)}, and `etdb accuracy` "
            "finds the layer"
        )
    rows = []
    for step in (generation.steps[case] for case in table.test_case):
        chosen = result.tokens[step.stop] if step.stop >= len(generation.prompt) else None
        rows.append((step.phase, step.stop - step.start, step.start, chosen))
    return table.join(frame(rows, _COLUMNS))


def by_phase(table: pd.DataFrame) -> pd.DataFrame:
    """Summarise the rows of `with_tokens` for each phase and method."""
    calls = table.drop_duplicates("test_case")
    groups = calls.groupby(["phase", "method", "inputs"], sort=False, as_index=False)
    return groups.agg(
        calls=("test_case", "size"),
        tokens=("token_count", "sum"),
        first_position=("token_position", "min"),
    )
