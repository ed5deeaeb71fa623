-- The rows of `etdb memory --by part`: all the RAM that a program needs with all its methods loaded.
-- A model's rows add up to its peak, or to a lower bound if one is unknown. If `etdb run` measured
-- the peak, one row has what the highest measurement adds to the others, if that is over 1 MB.
SELECT
    model.name AS model,    -- The model.
    part.part,              -- Such as arenas, weights or XNNPACK workspace.
    part.bytes,             -- Its size; null if unknown.
    part.basis,             -- stated, estimated, measured or unknown.
    part.reason,            -- What it holds and what is assumed, or why it is unknown.
    model.id AS model_id    -- The model's row.
FROM model
JOIN (
    SELECT model_id, part, size_bytes AS bytes, basis, reason
    FROM program JOIN ram_part ON program_id = program.id
    WHERE method_id IS NULL
    UNION ALL
    SELECT
        model_id,
        'rest of the measured peak',
        CAST(CASE WHEN excess > 1000000 THEN excess ELSE 0 END AS BIGINT),
        'measured',
        'what run ' || run_name || ' took beyond the other parts'
    FROM (
        SELECT
            run.model_id,
            run.name AS run_name,
            peak.value - (
                SELECT sum(size_bytes) FROM ram_part
                WHERE program_id = program.id AND method_id IS NULL
            ) AS excess,
            row_number() OVER (PARTITION BY run.model_id ORDER BY peak.value DESC, run.name) AS place
        FROM program
        JOIN run ON run.model_id = program.model_id
        JOIN run_counter AS peak ON peak.run_id = run.id
        WHERE peak.origin = 'etdb run' AND peak.name = 'peak_ram'
    ) AS measured
    WHERE place = 1
) AS part ON part.model_id = model.id
