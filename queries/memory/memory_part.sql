-- The rows of `etdb memory --by part`: all the RAM that a program needs with all its methods loaded.
-- A model's rows add up to its peak, or to a lower bound if one is unknown. If `etdb run` measured
-- the peak, one row has what the highest measurement adds to the others, if that is over 1 MB.
SELECT
    model,      -- The model.
    part,       -- Such as arenas, weights or XNNPACK workspace.
    bytes,      -- Its size; null if unknown.
    basis,      -- stated, estimated, measured or unknown.
    reason,     -- What it holds and what is assumed, or why it is unknown.
    model_id    -- The model's row.
FROM (
    SELECT model.name AS model, model_id, part, size_bytes AS bytes, basis, reason
    FROM model JOIN program ON model_id = model.id JOIN ram_part ON program_id = program.id
    WHERE method_id IS NULL
    UNION ALL
    SELECT
        model,
        model_id,
        'rest of the measured peak',
        CAST(CASE WHEN excess > 1000000 THEN excess ELSE 0 END AS BIGINT),
        'measured',
        'what run ' || run_name || ' took beyond the other parts'
    FROM (
        SELECT
            model.name AS model,
            model.id AS model_id,
            run.name AS run_name,
            peak.value - (
                SELECT sum(size_bytes) FROM ram_part
                WHERE program_id = program.id AND method_id IS NULL
            ) AS excess,
            row_number() OVER (
                PARTITION BY model.name, model.id ORDER BY peak.value DESC, run.name
            ) AS place
        FROM model
        JOIN program ON program.model_id = model.id
        JOIN run ON run.model_id = model.id
        JOIN run_counter AS peak ON peak.run_id = run.id
        WHERE peak.origin = 'etdb run' AND peak.name = 'peak_ram'
    ) AS measured
    WHERE place = 1
) AS parts
