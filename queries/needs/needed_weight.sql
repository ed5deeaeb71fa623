-- The weights that a program looks up in a .ptd, which `etdb needs --by file` adds up. Those of a
-- backend whose blob etdb cannot read are not here.
SELECT DISTINCT
    model.name AS model,                       -- The model.
    method.name AS method,                     -- The method that looks it up.
    byte_use.data_key,                         -- Its qualified name, or a backend's key.
    artifact.id IS NOT NULL AS is_loaded,      -- True if a loaded .ptd holds it.
    artifact.path AS file,                     -- That file; null if it came from memory.
    artifact.size_bytes AS file_bytes,         -- That file's size.
    artifact.id AS artifact_id,                -- That file's row.
    method.id AS method_id,                    -- The method's row.
    model.id AS model_id                       -- The model's row.
FROM model
JOIN method ON method.model_id = model.id
JOIN byte_use ON byte_use.method_id = method.id
LEFT JOIN artifact ON artifact.model_id = model.id AND EXISTS (
    SELECT 1 FROM data_file JOIN named_data ON data_file_id = data_file.id
    WHERE artifact_id = artifact.id AND named_data.name = byte_use.data_key
)
WHERE byte_use.byte_range_id IS NULL AND byte_use.data_key IS NOT NULL
    AND (method.program_id, byte_use.data_key) NOT IN (
        SELECT program_id, data_key FROM byte_range JOIN byte_use ON byte_range_id = byte_range.id
        WHERE program_id IS NOT NULL AND data_key IS NOT NULL
    )
