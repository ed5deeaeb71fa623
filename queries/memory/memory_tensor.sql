-- The rows of `etdb memory --by tensor`: every tensor in a memory plan. Tensors may share bytes,
-- so those at the peak can add up to more than it.
SELECT
    model.name AS model,                       -- The model.
    method.name AS method,                     -- The method.
    tensor.graph_name AS name,                 -- The operator that computes it, or its input or buffer.
    coalesce(nullif(tensor.graph_module, ''), CASE
        WHEN tensor.kv_cache_part IS NOT NULL THEN '(KV cache)'
        WHEN tensor.graph_module = '' THEN '(top level)'
        WHEN planned.kind = 'input' THEN '(inputs)'
        WHEN planned.kind = 'state' THEN '(state)'
        ELSE '(unknown module)'
    END) AS module,                            -- Its module, or what it is if it has none.
    planned.size_bytes AS bytes,               -- Its size; null if its type is unknown.
    tensor.is_at_peak AS at_peak,              -- True if it is live at the method's first peak.
    tensor.position AS tensor,                 -- Its index in the method's table of values.
    planned.kind,                              -- input, output, state or intermediate.
    tensor.dtype,                              -- Such as float32.
    tensor.shape,                              -- Its sizes as a JSON list; their upper bounds if dynamic.
    arena.position AS arena,                   -- Its arena's memory id.
    planned.offset_bytes,                      -- Where it begins in the arena.
    planned.first_instruction,                 -- The first instruction during which it is live.
    planned.last_instruction,                  -- The last.
    tensor.graph_module IS NOT NULL AND (tensor.graph_module <> '' OR tensor.kv_cache_part IS NULL)
        AS has_module,                         -- False if module only says what it is.
    method.id AS method_id,                    -- The method's row.
    model.id AS model_id,                      -- The model's row.
    tensor.kv_cache_part,                      -- What it holds of a KV cache: entries, scales or zero points.
    arena.is_shared                            -- True if its arena is one block for all the methods.
FROM model
JOIN method ON method.model_id = model.id
JOIN arena ON arena.method_id = method.id
JOIN planned_tensor AS planned ON planned.arena_id = arena.id
JOIN program_tensor AS tensor ON tensor.id = planned.program_tensor_id
