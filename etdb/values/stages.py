"""The stages of an export: their names and their order."""

#: The steps of an export, in order. ExecuTorch records edge_after_transform if passes were given.
STAGES = ("aten", "quantized", "edge", "edge_after_transform", "lowered", "final")
#: The name prefix of a stage that holds one partition's TOSA graph.
TOSA_STAGE = "tosa:"
#: The operator that stands for a delegate from the stage `lowered` on.
DELEGATE_CALL = "higher_order.executorch_call_delegate"


def stage_order(name: str) -> tuple[int, str]:
    """Return a sort key: export stages in order, then the user's own stages by name."""
    return STAGES.index(name) if name in STAGES else len(STAGES), name
