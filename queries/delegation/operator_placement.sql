-- Where each operator of the linked stages runs: the rows of `etdb delegation --by operator`.
-- Delegate calls are left out, and so are the copies that to_executorch() adds for buffers.
SELECT
    model.name AS model,                       -- The model.
    method.name AS method,                     -- The method.
    ltrim(operator.branch || '/', '/') || operator.name
        AS operator,                           -- Its name, after any branches around it.
    operator.op,                               -- What it calls, such as aten.add.Tensor.
    operator.op_type,                          -- Its name less the numeric suffix.
    coalesce(nullif(operator.module, ''), '(top level)') AS module,  -- Its innermost module.
    (SELECT file || ':' || line FROM source WHERE id = operator.source_id)
        AS source,                             -- Where it was called.
    operator.is_delegated,                     -- Null if the files do not say.
    CASE WHEN NOT operator.is_delegated THEN 'CPU' ELSE operator.backend END
        AS backend,                            -- The backend that took it, or CPU.
    operator.branch,                           -- The control-flow branches around it; or empty.
    operator.position,                         -- Its place in the graph.
    operator.getitem_count,                    -- The getitem nodes that read its results.
    operator.tie_group,                        -- As in operator.
    operator.tie_delegated_count,              -- As in operator.
    operator.id AS operator_id,                -- Its row in operator.
    method.id AS method_id,                    -- The method's row.
    model.id AS model_id,                      -- The model's row.
    operator.wrapped_op,                       -- What an auto_functionalized node calls.
    operator.op_kind AS kind                   -- ordinary, custom (a chosen kernel), bookkeeping or fused.
FROM model
JOIN method ON method.model_id = model.id
JOIN stage ON stage.method_id = method.id AND stage.is_linked
JOIN operator ON operator.stage_id = stage.id
WHERE operator.op <> 'higher_order.executorch_call_delegate'
    AND NOT (stage.name = 'final' AND operator.op = 'aten.copy_.default')
