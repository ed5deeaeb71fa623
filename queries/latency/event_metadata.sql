-- The bytes that backends attached to their events, each with its timing.
SELECT
    model.name AS model,                       -- The model.
    run.name AS run,                           -- The run.
    pattern.method_name AS method,             -- The method.
    iteration.position AS iteration,           -- The iteration's place in the run, loads included.
    event.name AS event,                       -- The event's name.
    event.instruction_position AS instruction, -- The instruction that it occurred in.
    event.backend,                             -- The backend that ran it, if the files say.
    sample.pass_number,                        -- 0 for its first time in the iteration.
    sample.duration_ticks,                     -- How long it took, as recorded.
    sample_metadata.content,                   -- The bytes.
    event.id AS event_id,                      -- The event's row.
    execution.iteration_number                 -- As commands count: from 0 in its method; null in a load.
FROM sample_metadata
JOIN sample ON sample.event_id = sample_metadata.event_id
    AND sample.iteration_id = sample_metadata.iteration_id
    AND sample.pass_number = sample_metadata.pass_number
JOIN event ON event.id = sample.event_id
JOIN iteration ON iteration.id = sample.iteration_id
JOIN pattern ON pattern.id = event.pattern_id
JOIN run ON run.id = event.run_id
JOIN model ON model.id = run.model_id
LEFT JOIN execution ON execution.iteration_id = iteration.id
