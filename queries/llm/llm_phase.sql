-- The rows of `etdb llm`: each phase of each run of an LLM, over all its generations. Those whose
-- time or tokens are not known count only if no generation has both.
SELECT
    model,                                     -- The model.
    run,                                       -- The run.
    phase,                                     -- prefill or decode.
    CAST(coalesce(sum(CASE WHEN time_ms IS NOT NULL THEN tokens END), sum(tokens)) AS bigint)
        AS tokens,                             -- The prompts' tokens, or the decode steps; null if unknown.
    coalesce(sum(CASE WHEN tokens IS NOT NULL THEN time_ms END), sum(time_ms))
        AS time_ms,                            -- The time that they took.
    1000.0 * CAST(sum(CASE WHEN time_ms IS NOT NULL THEN tokens END) AS double precision)
        / nullif(sum(CASE WHEN tokens IS NOT NULL THEN time_ms END), 0)
        AS tokens_per_s,                       -- Their rate.
    avg(first_token_ms) AS first_token_ms,     -- In a prefill's row, the mean time to the first token.
    CASE WHEN basis = 'wall clock' THEN (
        SELECT avg(load_ms) FROM generation AS loaded WHERE loaded.run_id = part.run_id
    ) ELSE (
        SELECT CAST(sum(sample.duration_ticks) AS double precision) / CASE timed.time_unit
            WHEN 'ns' THEN 1e6 WHEN 'us' THEN 1e3 WHEN 'ms' THEN 1.0 WHEN 's' THEN 1e-3
            ELSE timed.clock_hz / 1e3
        END
        FROM run AS timed
        JOIN event ON event.run_id = timed.id
        JOIN sample ON sample.event_id = event.id
        WHERE timed.id = part.run_id AND event.name IN ('Program::load', 'Program::load_method')
        GROUP BY timed.id
    ) END AS load_ms,                          -- Loading the model, on the same basis; alike in a run's rows.
    basis,                                     -- wall clock, with tokenizing and sampling; or in model.
    sum(in_model_ms) AS in_model_ms,           -- The time inside the model's calls; null without a dump.
    sum(sampling_ms) AS sampling_ms,           -- In a decode row, the runner's time choosing tokens.
    CAST(sum(calls) AS bigint) AS calls,       -- The calls that processed its tokens; null without a dump.
    count(*) AS generations,                   -- The generations that have this phase.
    min(phase_basis) AS phase_basis,           -- How the phases are known; see iteration.phase_basis.
    method,                                    -- The method that processed its tokens; null without a dump.
    run_id,                                    -- The run's row.
    model_id                                   -- The model's row.
FROM llm_generation AS part
GROUP BY model_id, model, run_id, run, phase, method, basis
