"""Work: the arithmetic that each operator does, and the bytes that it moves."""

from etdb.store.schema.columns import integer, keyed_table, owner, table, text

#: The values of `work.basis`, and the one that the views give to a row of `run_work`.
FIXED, UPPER_BOUND, ONE_PASS, FROM_RUN = "fixed", "upper bound", "one pass", "run"

work = keyed_table(
    "work",
    "What one call of an operator does, by the graph alone. Asserts and arithmetic on sizes have "
    "no row. Prefer the view operator_work.",
    ("operator_id",),
    owner("operator_id", "operator", "The operator, of its method's main stage.", index=False),
    integer("flops", "Twice the multiply-adds of its products; null if unknown.", null=True),
    integer("other_flops", "Any other arithmetic, at one for each element.", null=True),
    integer("moved_bytes", "What it reads and writes; null if unknown.", null=True),
    text(
        "basis",
        "fixed; upper bound, if it depends on a size or a position that varies; or one pass, in "
        "a branch or a loop.",
    ),
)

run_work = table(
    "run_work",
    "What an operator whose sizes vary did in a run's median call. Prefer the view roofline.",
    owner("run_id", "run", "The run."),
    text("phase", "The phase; null for the iterations that are in none.", null=True),
    owner("operator_id", "operator", "The operator."),
    integer("flops", "As in work.", null=True),
    integer("other_flops", "As in work.", null=True),
    integer("moved_bytes", "As in work.", null=True),
    text("sizes", "That call's sizes in words, such as 1 token at position 237."),
)
