-- Each call of an LLM that is part of a prefill or of decoding, with its time in the model.
SELECT
    model.name AS model,                       -- The model.
    run.name AS run,                           -- The run.
    pattern.method_name AS method,             -- The method.
    generation.position AS generation,         -- The prompt and reply that it is part of, from 0.
    iteration.phase,                           -- prefill or decode.
    iteration.token_count AS tokens,           -- The tokens that it processed, if known.
    iteration.token_position AS position,      -- The cache position of its first token, if known.
    CAST(sum(sample.duration_ticks) AS double precision) / CASE run.time_unit
        WHEN 'ns' THEN 1e6 WHEN 'us' THEN 1e3 WHEN 'ms' THEN 1.0 WHEN 's' THEN 1e-3
        ELSE run.clock_hz / 1e3
    END AS time_ms,                            -- How long it took; null for cycles of no known rate.
    iteration.is_warmup,                       -- True if it is part of a warm-up pass.
    iteration.id AS iteration_id,              -- The iteration's row.
    run.id AS run_id,                          -- The run's row.
    model.id AS model_id                       -- The model's row.
FROM model
JOIN run ON run.model_id = model.id
JOIN event ON event.run_id = run.id AND event.is_part
JOIN pattern ON pattern.id = event.pattern_id
CROSS JOIN sample  /* With a plain JOIN, SQLite may read every sample of the database. */
JOIN iteration ON iteration.id = sample.iteration_id
JOIN generation ON generation.id = iteration.generation_id
WHERE sample.event_id = event.id
    AND EXISTS (SELECT 1 FROM generation AS own WHERE own.run_id = run.id)
    AND NOT EXISTS (SELECT 1 FROM event AS parent WHERE parent.id = event.parent_id AND parent.is_part)
GROUP BY model.id, model.name, run.id, run.name, pattern.id, generation.id, iteration.id
