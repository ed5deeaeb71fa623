-- The size, memory and delegation of each model, as `etdb check` judges them. A figure is null
-- where the files do not say.
SELECT
    model,                                     -- The model.
    CASE WHEN missing_weights = 0 THEN loaded_bytes END
        AS bytes,                              -- The size of its program and .ptd files; null if one is missing.
    planned_bytes,                             -- The arenas of the method that needs the most; no delegate's own memory.
    delegates,                                 -- The delegate calls of all its methods.
    CAST(100 * delegated AS DOUBLE PRECISION) / nullif(delegated + non_delegated, 0)
        AS delegated_pct,                      -- The share of all its nodes that is delegated.
    delegated,                                 -- The nodes inside delegates.
    non_delegated,                             -- The nodes outside them.
    loaded_bytes,                              -- The size of the program and of the .ptd files that were loaded.
    missing_weights,                           -- The weights that the program looks up, and no loaded file holds.
    model_id                                   -- The model's row.
FROM (
    SELECT totals.*,
        (SELECT size_bytes FROM program JOIN blob ON blob.id = blob_id WHERE model_id = totals.model_id) + (
            SELECT CAST(coalesce(sum(blob.size_bytes), 0) AS BIGINT)
            FROM artifact JOIN data_file ON artifact_id = artifact.id JOIN blob ON blob.id = blob_id
            WHERE model_id = totals.model_id
        ) AS loaded_bytes,
        (SELECT count(*) FROM (
            SELECT data_key FROM method JOIN byte_use ON method_id = method.id
            WHERE model_id = totals.model_id AND byte_range_id IS NULL AND data_key IS NOT NULL
            EXCEPT
            SELECT data_key FROM program JOIN byte_range ON program_id = program.id
            JOIN byte_use ON byte_range_id = byte_range.id WHERE model_id = totals.model_id
            EXCEPT
            SELECT name FROM artifact JOIN data_file ON artifact_id = artifact.id
            JOIN named_data ON data_file_id = data_file.id WHERE model_id = totals.model_id
        ) AS missing) AS missing_weights
    FROM (
        -- SQLite passes a filter down through a window, but not through GROUP BY over a subquery.
        SELECT DISTINCT model, model_id, max(planned_bytes) OVER own AS planned_bytes,
            CASE WHEN count(delegates) OVER own = count(method_id) OVER own
                THEN CAST(sum(delegates) OVER own AS BIGINT) END AS delegates,
            CASE WHEN count(delegated) OVER own = count(method_id) OVER own
                THEN CAST(sum(delegated) OVER own AS BIGINT) END AS delegated,
            CASE WHEN count(non_delegated) OVER own = count(method_id) OVER own
                THEN CAST(sum(non_delegated) OVER own AS BIGINT) END AS non_delegated
        FROM (
            -- The second part gives a row to a model that has no such method.
            SELECT model, model_id, method_id, planned_bytes, delegates, delegated,
                CASE WHEN has_work THEN non_delegated ELSE 0 END AS non_delegated
            FROM build_method
            UNION ALL
            SELECT name, id, NULL, NULL, NULL, NULL, NULL FROM model
        ) AS methods
        WINDOW own AS (PARTITION BY model, model_id)
    ) AS totals
) AS builds
