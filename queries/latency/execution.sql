-- Each execution of a method, numbered as `--iterations` and `latency --by iteration` count them.
SELECT
    iteration.id AS iteration_id,  -- The iteration's row.
    iteration.run_id,              -- The run's row.
    pattern.method_name AS method, -- The method.
    row_number() OVER (
        PARTITION BY iteration.run_id, pattern.method_name ORDER BY iteration.id
    ) - 1 AS iteration_number      -- From 0, in its run and method.
FROM iteration
JOIN pattern ON pattern.id = iteration.pattern_id
WHERE pattern.kind = 'execute'
