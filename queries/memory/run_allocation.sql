-- Every allocation that a run recorded.
SELECT
    model.name AS model,             -- The model.
    run.name AS run,                 -- The run.
    pattern.method_name AS method,   -- The method; null if the block has no timings.
    iteration.position AS iteration, -- The iteration's place in the run, loads included; or null.
    allocation.block_position,       -- Its block's place in the dump.
    allocation.block_name,           -- That block's name.
    allocation.position,             -- Its place among the allocations of its block.
    allocation.allocator_number,     -- The allocator's id, as recorded.
    allocation.allocator,            -- The allocator's name, if the block lists it.
    allocation.size_bytes,           -- How much was taken.
    execution.iteration_number       -- As commands count: from 0 in its method; null in a load.
FROM allocation
JOIN run ON run.id = allocation.run_id
JOIN model ON model.id = run.model_id
LEFT JOIN iteration ON iteration.id = allocation.iteration_id
LEFT JOIN pattern ON pattern.id = iteration.pattern_id
LEFT JOIN execution ON execution.iteration_id = iteration.id
