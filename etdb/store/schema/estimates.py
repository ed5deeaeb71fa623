"""Estimates: what Arm's Vela compiler expects of each Ethos-U partition."""

from etdb.store.schema.columns import Column, integer, link, owner, real, table, text

_AREAS = {
    "sram": "SRAM",
    "dram": "DRAM",
    "on_chip_flash": "on-chip flash",
    "off_chip_flash": "off-chip flash",
}


def _for_each_area(suffix: str, comment: str) -> list[Column]:
    return [integer(f"{key}_{suffix}", comment.format(area), True) for key, area in _AREAS.items()]


vela_partition = table(
    "vela_partition",
    "Vela's summary of one partition. Its figures are null if only the layers were loaded.",
    owner("run_id", "run", "The estimated run."),
    text("name", "The name of the .tosa file that Vela compiled."),
    link("delegate_id", "delegate", "The delegate that it became, if the files say which."),
    text("accelerator", "Such as Ethos_U55_128.", null=True),
    text("system_config", "Such as Ethos_U55_High_End_Embedded.", null=True),
    text("memory_mode", "Such as Shared_Sram.", null=True),
    text("weights_area", "The memory that holds the weights.", null=True),
    text("feature_map_area", "The memory that holds the activations.", null=True),
    real("clock_hz", "The clock rate that Vela assumed."),
    integer("cycles", "The cycles of one inference.", null=True),
    integer("npu_cycles", "The cycles of computing, which overlap memory access.", null=True),
    integer("mac_count", "Its multiply-accumulate operations.", null=True),
    integer("original_weights_bytes", "The size of its weights.", null=True),
    integer("encoded_weights_bytes", "Their size once encoded for the NPU.", null=True),
    *_for_each_area("used_bytes", "The {} that it occupies."),
    *_for_each_area("traffic_bytes", "What one inference reads and writes in {}."),
    *_for_each_area("access_cycles", "The cycles of access to {}."),
    *(
        real(f"{key}_gib_per_s", f"The assumed bandwidth of {area}.")
        for key, area in _AREAS.items()
    ),
    text(
        "compiled_calls",
        "If etdb ran Vela: the calls that hold its output, as JSON [method, instruction] pairs.",
        null=True,
    ),
)

vela_layer = table(
    "vela_layer",
    "One operation that Vela scheduled on the NPU.",
    owner("partition_id", "vela_partition", "The partition."),
    integer("position", "Its place in the schedule."),
    text("name", "The tensor that it writes."),
    text("source_op", "The TOSA operator that it was made from, in Vela's spelling."),
    text("op", "What Vela made of that."),
    link("event_id", "event", "Its event, which event_operator ties to operators."),
    integer("cycles", "Its cycles."),
    integer("npu_cycles", "The cycles of computing, which overlap memory access."),
    *_for_each_area("access_cycles", "The cycles of access to {}."),
    integer("mac_count", "Its multiply-accumulate operations."),
    integer("staging_bytes", "The fast memory that is in use while it runs."),
    text("torch_fn", "The call that it came from, as in operator_text.torch_fn.", null=True),
    text("module", "The module of that call.", null=True),
    text("ancestor", "The nearest node that it was made from.", null=True),
    text("weights", "The constants that its TOSA operator reads, spaced.", null=True),
    text("note", "Which file would say more of where it came from.", null=True),
)
