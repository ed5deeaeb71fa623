"""Logged values: what a device computed, and on which inputs."""

from etdb.store.schema.columns import integer, keyed_table, link, owner, real, table, text

logged_value = keyed_table(
    "logged_value",
    "Where in a run a tensor or scalar was logged, and what it is in the linked stage.",
    ("tensor_id",),
    owner("tensor_id", "tensor", "Its type, shape and statistics.", index=False),
    integer(
        "instruction_position", "The instruction; null for an output of the method.", null=True
    ),
    integer("pass_number", "0 for the instruction's first time in the iteration."),
    integer("position", "Its place among what that call logged, with lists flattened."),
    text("backend_event", "The backend's identifier, if the backend logged it.", null=True),
    text("role", "input (of a delegate) or output; null if the files do not say.", null=True),
    link("value_id", "value", "The graph's value that it is."),
    link("operator_id", "operator", "The operator that computed it."),
)

iteration_case = keyed_table(
    "iteration_case",
    "The test case that an iteration ran.",
    ("iteration_id",),
    owner("iteration_id", "iteration", "The iteration.", index=False),
    owner("test_case_id", "test_case", "The test case."),
    text("basis", "How that is known: bundled index, logged inputs, or etdb run."),
)

test_result = table(
    "test_result",
    "The verdict of `etdb run` on one output of one test case.",
    owner("run_id", "run", "The run."),
    owner("test_case_id", "test_case", "The test case."),
    integer("position", "The output's place among the method's."),
    text("verdict", "passed, failed or not checked."),
    integer("mismatch_count", "The elements that are beyond the tolerance.", null=True),
    real("max_abs_err", "The largest difference from the expected element."),
    real("max_relative_err", "The largest such difference, relative to that element."),
    real("rtol", "The relative tolerance."),
    real("atol", "The absolute tolerance."),
    text("note", "Why the elements were not compared.", null=True),
)
