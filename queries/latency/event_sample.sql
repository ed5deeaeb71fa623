-- Every single timing, as recorded. Events nest: filter by kind before you add them up.
SELECT
    model.name AS model,                       -- The model.
    run.name AS run,                           -- The run.
    pattern.method_name AS method,             -- The method.
    iteration.position AS iteration,           -- The iteration's place in the run, loads included.
    event.name AS event,                       -- The event's name.
    event.kind,                                -- method, instruction, kernel, backend, load or other.
    event.instruction_position AS instruction, -- The instruction that it occurred in.
    sample.pass_number,                        -- 0 for its first time in the iteration.
    sample.duration_ticks,                     -- How long it took, in its own unit.
    sample.duration_ticks / CASE coalesce(event.time_unit, run.time_unit)
        WHEN 'ns' THEN 1e6 WHEN 'us' THEN 1e3 WHEN 'ms' THEN 1.0 WHEN 's' THEN 1e-3
        WHEN 'cycles' THEN coalesce(run.clock_hz, event.implied_clock_hz) / 1e3
    END AS duration_ms,                        -- The same; null for a counter, or cycles of no known rate.
    event.id AS event_id,                      -- The event's row.
    execution.iteration_number,                -- As commands count: from 0 in its method; null in a load.
    iteration.phase,                           -- prefill or decode, for a call of an LLM.
    iteration.token_position,                  -- The cache position of the call's first token, if known.
    iteration.is_warmup,                       -- True if the call is part of a warm-up pass.
    event.is_time_estimated                    -- True if its backend estimated its time, as Core ML does.
FROM sample
JOIN event ON event.id = sample.event_id
JOIN iteration ON iteration.id = sample.iteration_id
JOIN pattern ON pattern.id = event.pattern_id
JOIN run ON run.id = event.run_id
JOIN model ON model.id = run.model_id
LEFT JOIN execution ON execution.iteration_id = iteration.id
