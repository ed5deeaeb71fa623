-- Each phase of each generation of an LLM, without warm-up passes. A run's times have one basis:
-- the runner's wall clock if its log is loaded, and otherwise the time in the model.
SELECT
    model,                                     -- The model.
    run,                                       -- The run.
    generation,                                -- The prompt and reply, from 0.
    phase,                                     -- prefill or decode.
    tokens,                                    -- The prompt's tokens, or the decode steps; null if unknown.
    CASE WHEN has_log THEN wall_ms ELSE in_model_ms END
        AS time_ms,                            -- The time that they took.
    1000.0 * tokens / nullif(CASE WHEN has_log THEN wall_ms ELSE in_model_ms END, 0)
        AS tokens_per_s,                       -- Their rate.
    CASE WHEN has_log THEN first_token_ms WHEN phase = 'prefill' THEN in_model_ms END
        AS first_token_ms,                     -- In a prefill's row, the time to the first token, without loading.
    CASE WHEN has_log THEN 'wall clock' ELSE 'in model' END
        AS basis,                              -- wall clock, with tokenizing and sampling; or in model.
    in_model_ms,                               -- The time inside the model's calls; null without a dump.
    sampling_ms,                               -- In a decode row, the runner's time choosing tokens.
    nullif(calls, 0) AS calls,                 -- The calls that processed its tokens; null without a dump.
    position,                                  -- The cache position of its first token, if known.
    phase_basis,                               -- How the phases are known; see iteration.phase_basis.
    method,                                    -- The method that processed its tokens; null without a dump.
    generation_id,                             -- The generation's row.
    run_id,                                    -- The run's row.
    model_id                                   -- The model's row.
FROM (
    SELECT
        model.name AS model, run.name AS run, generation.position AS generation, phases.phase,
        CASE phases.phase
            WHEN 'prefill' THEN generation.prompt_tokens ELSE generation.generated_tokens
        END AS tokens,
        CASE phases.phase
            WHEN 'prefill' THEN generation.prefill_ms ELSE generation.decode_ms
        END AS wall_ms,
        CASE phases.phase WHEN 'prefill' THEN generation.first_token_ms END AS first_token_ms,
        CASE phases.phase WHEN 'decode' THEN generation.sampling_ms END AS sampling_ms,
        generation.token_position
            + CASE phases.phase WHEN 'prefill' THEN 0 ELSE generation.prompt_tokens END AS position,
        EXISTS (
            SELECT 1 FROM generation AS logged
            WHERE logged.run_id = run.id AND coalesce(logged.prefill_ms, logged.decode_ms) IS NOT NULL
        ) AS has_log,
        (
            SELECT CAST(sum(sample.duration_ticks) AS double precision)
            FROM sample
            JOIN iteration AS timed ON timed.id = sample.iteration_id
            WHERE timed.generation_id = generation.id AND timed.phase = phases.phase
                AND sample.event_id IN (
                    SELECT event.id FROM event
                    LEFT JOIN event AS parent ON parent.id = event.parent_id AND parent.is_part
                    WHERE event.run_id = run.id AND event.is_part AND parent.id IS NULL
                )
        ) / CASE run.time_unit
            WHEN 'ns' THEN 1e6 WHEN 'us' THEN 1e3 WHEN 'ms' THEN 1.0 WHEN 's' THEN 1e-3
            ELSE run.clock_hz / 1e3
        END AS in_model_ms,
        (
            SELECT count(*) FROM iteration
            WHERE iteration.generation_id = generation.id AND iteration.phase = phases.phase
                AND coalesce(iteration.token_count, 1) > 0
        ) AS calls,
        (
            SELECT min(pattern.method_name)
            FROM iteration JOIN pattern ON pattern.id = iteration.pattern_id
            WHERE iteration.generation_id = generation.id AND iteration.phase = phases.phase
                AND coalesce(iteration.token_count, 1) > 0
        ) AS method,
        generation.basis AS phase_basis,
        generation.id AS generation_id, run.id AS run_id, model.id AS model_id
    FROM model
    JOIN run ON run.model_id = model.id
    JOIN generation ON generation.run_id = run.id AND NOT generation.is_warmup
    CROSS JOIN (SELECT 'prefill' AS phase UNION ALL SELECT 'decode') AS phases
) AS part
WHERE calls > 0 OR tokens > 0
