-- The rows of `etdb size --by module`. A model's rows add up to its loaded .pte and .ptd files.
SELECT
    model.name AS model,                       -- The model.
    byte_range.owner_name AS module,           -- The module that owns the bytes, or what else they are.
    CAST(sum(byte_range.size_bytes) AS BIGINT) AS bytes,  -- Their number. Shared bytes count once.
    byte_range.owner_kind AS kind,             -- module; shared, by several modules; or other.
    model.id AS model_id                       -- The model's row.
FROM model
JOIN artifact ON artifact.model_id = model.id
LEFT JOIN program ON program.artifact_id = artifact.id
LEFT JOIN data_file ON data_file.artifact_id = artifact.id
JOIN byte_range ON byte_range.program_id = program.id OR byte_range.data_file_id = data_file.id
GROUP BY model.name, model.id, byte_range.owner_name, byte_range.owner_kind
