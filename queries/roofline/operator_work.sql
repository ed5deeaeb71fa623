-- Each operator's arithmetic and traffic in one call, by the graph alone. Asserts and arithmetic on
-- sizes have no row.
SELECT
    model.name AS model,                       -- The model.
    method.name AS method,                     -- The method.
    CASE WHEN operator.branch = '' THEN operator.name ELSE operator.branch || '/' || operator.name END
        AS operator,                           -- The operator's name.
    coalesce(operator.wrapped_op, operator.op) AS op,  -- What it calls, such as aten.add.Tensor.
    coalesce(replace(operator.wrapped_op, '.', '_'), operator.op_type)
        AS op_type,                            -- Its row in `--by op_type`.
    coalesce(nullif(operator.module, ''), '(top level)') AS module,  -- Its innermost module.
    CASE WHEN NOT operator.is_delegated THEN 'CPU' ELSE operator.backend END
        AS backend,                            -- The backend that runs it, or CPU.
    operator.precision,                        -- What it computes in, such as float32 or int8.
    work.flops,                                -- Twice the multiply-adds of its products; null if unknown.
    work.other_flops,                          -- Any other arithmetic, at one for each element.
    work.moved_bytes AS bytes,                 -- What it reads and writes; null if unknown.
    work.basis,                                -- fixed, upper bound, or one pass of a branch or a loop.
    operator.id AS operator_id,                -- Its row in operator.
    model.id AS model_id                       -- The model's row.
FROM model
JOIN method ON method.model_id = model.id
JOIN stage ON stage.method_id = method.id
JOIN operator ON operator.stage_id = stage.id
JOIN work ON work.operator_id = operator.id
