-- Each execution of a method, numbered as `--iterations` and `latency --by iteration` count them.
SELECT
    iteration.id AS iteration_id,  -- The iteration's row.
    iteration.run_id,              -- The run's row.
    pattern.method_name AS method, -- The method.
    row_number() OVER (
        PARTITION BY iteration.run_id, pattern.method_name ORDER BY iteration.id
    ) - 1 AS iteration_number,     -- From 0, in its run and method.
    iteration.phase,               -- prefill or decode, for a call of an LLM.
    iteration.token_count,         -- The tokens that it processed, if known.
    iteration.token_position,      -- The cache position of its first token, if known.
    iteration.is_warmup            -- True if it is part of a warm-up pass.
FROM iteration
JOIN pattern ON pattern.id = iteration.pattern_id
WHERE pattern.kind = 'execute'
