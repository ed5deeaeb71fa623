"""Traces: what a dump records beside its timings."""

from etdb.store.schema.columns import binary, integer, keyed_table, owner, sibling, table, text

sample_metadata = keyed_table(
    "sample_metadata",
    "The bytes that a backend attached to one sample. A sample without any has no row.",
    ("event_id", "iteration_id", "pass_number"),
    owner("event_id", "event", "The sample's event.", index=False),
    sibling("iteration_id", "iteration", "The sample's iteration."),
    integer("pass_number", "The sample's pass."),
    binary("content", "The bytes, whose meaning is the backend's own."),
)

allocation = table(
    "allocation",
    "Memory that the runtime took from an allocator.",
    owner("run_id", "run", "The run."),
    sibling("iteration_id", "iteration", "The iteration; null if its block has none.", null=True),
    integer("block_position", "Its block's place in the dump, counting those with no timings."),
    text("block_name", "That block's name, as recorded."),
    integer("position", "Its place among the allocations of its block."),
    integer("allocator_number", "The allocator's id, as recorded. The runtime counts from 1."),
    text("allocator", "The allocator's name, if the block lists it.", null=True),
    integer("size_bytes", "How much was taken."),
)
