-- The rows of `etdb needs --by input`: the inputs and outputs of each method that does work.
SELECT
    model.name AS model,                       -- The model.
    method.name AS method,                     -- The method.
    signature.kind,                            -- input or output.
    signature.position,                        -- Its place among the inputs or the outputs.
    signature.dtype,                           -- Such as float32; for what is not a tensor int, float and so on.
    signature.shape,                           -- A tensor's sizes as a JSON list; their upper bounds if dynamic.
    signature.is_dynamic,                      -- True if its sizes can change between calls.
    signature.memory_layout AS layout,         -- contiguous, channels last, or such as dim order [1, 0].
    signature.memory_source AS memory,         -- planned, application (which provides it), constant, or input (an output in an input's).
    method.id AS method_id,                    -- The method's row.
    model.id AS model_id                       -- The model's row.
FROM model
JOIN method ON method.model_id = model.id
JOIN signature ON signature.method_id = method.id
WHERE EXISTS (SELECT 1 FROM instruction WHERE method_id = method.id)
    OR EXISTS (SELECT 1 FROM signature AS own WHERE method_id = method.id AND kind = 'input')
