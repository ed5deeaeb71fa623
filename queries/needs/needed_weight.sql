-- The weights that a program looks up in a .ptd, which `etdb needs --by file` adds up. Those of a
-- backend whose blob etdb cannot read are not here.
SELECT
    wanted.model,                              -- The model.
    wanted.method,                             -- The method that looks it up.
    wanted.data_key,                           -- Its qualified name, or a backend's key.
    artifact.id IS NOT NULL AS is_loaded,      -- True if a loaded .ptd holds it.
    artifact.path AS file,                     -- That file; null if it came from memory.
    artifact.size_bytes AS file_bytes,         -- That file's size.
    artifact.id AS artifact_id,                -- That file's row.
    wanted.method_id,                          -- The method's row.
    wanted.model_id                            -- The model's row.
FROM (
    -- The keys that a method looks up, less those that its program holds. SQLite passes a filter
    -- down through a window, but not through EXCEPT.
    SELECT DISTINCT model, model_id, method, method_id, data_key,
        max(held) OVER (PARTITION BY model, model_id, method_id, data_key) AS held
    FROM (
        SELECT model.name AS model, model.id AS model_id, method.name AS method,
            method.id AS method_id, data_key, 0 AS held
        FROM model
        JOIN method ON method.model_id = model.id
        JOIN byte_use ON byte_use.method_id = method.id
        WHERE byte_range_id IS NULL AND data_key IS NOT NULL
        UNION ALL
        SELECT model.name, model.id, method.name, method.id, data_key, 1
        FROM model
        JOIN method ON method.model_id = model.id
        JOIN byte_range ON byte_range.program_id = method.program_id
        JOIN byte_use ON byte_range_id = byte_range.id
        WHERE data_key IS NOT NULL
    ) AS uses
) AS wanted
LEFT JOIN artifact ON artifact.model_id = wanted.model_id AND EXISTS (
    SELECT 1 FROM data_file JOIN named_data ON data_file_id = data_file.id
    WHERE artifact_id = artifact.id AND named_data.name = wanted.data_key
)
WHERE wanted.held = 0
