-- What each constant method of a program returns, such as an LLM's get_max_context_len. One that
-- returns a list has a row for each item.
SELECT
    model.name AS model,                       -- The model.
    method.name AS method,                     -- The method.
    output.position,                           -- The value's place among the method's outputs.
    output.literal AS value,                   -- As text: 256, true. Null for a tensor of over 64 elements.
    output.dtype,                              -- int, float, bool or str; or a tensor's type.
    output.shape,                              -- A tensor's sizes as a JSON list.
    output.id AS signature_id,                 -- The output's row.
    method.id AS method_id,                    -- The method's row.
    model.id AS model_id                       -- The model's row.
FROM model
JOIN method ON method.model_id = model.id
JOIN signature AS output ON output.method_id = method.id AND output.kind = 'output'
WHERE NOT EXISTS (SELECT 1 FROM instruction WHERE method_id = method.id)
    AND NOT EXISTS (SELECT 1 FROM signature WHERE method_id = method.id AND kind = 'input')
    AND NOT EXISTS (
        SELECT 1 FROM arena JOIN planned_tensor ON arena_id = arena.id WHERE method_id = method.id
    )
