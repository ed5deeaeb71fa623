-- The rows of `etdb fallbacks`: the operators that are known to run on the CPU, or the CPU kernels
-- of a method with no graph. Those that matter have the kind ordinary. For their times, join
-- operator_latency on operator_id.
SELECT
    model,                                     -- The model.
    method,                                    -- The method.
    operator,                                  -- The operator's name; for a kernel, (instruction N).
    coalesce(wrapped_op, op) AS op,            -- What it calls, such as aten.add.Tensor.
    module,                                    -- Its innermost module.
    source,                                    -- Where it was called.
    rejected_operator.reason,                  -- Why the partitioner left it, if its log was loaded.
    position,                                  -- Its place in the graph; for a kernel, its instruction.
    placed.operator_id,                        -- Its row in operator; null for a kernel.
    placed.method_id,                          -- The method's row.
    model_id,                                  -- The model's row.
    kind,                                      -- ordinary, custom (a chosen kernel), bookkeeping or fused.
    inferred_reason,                           -- The likeliest reason, where no log gives one.
    CASE
        WHEN inferred_reason IS NOT NULL THEN 'inferred'
        WHEN rejected_operator.reason IS NOT NULL AND is_certain THEN 'logged'
        WHEN rejected_operator.reason IS NOT NULL THEN 'unsure'
    END AS reason_basis,                       -- logged, unsure (perhaps of another operator) or inferred.
    coalesce(root_position, CASE WHEN kind <> 'ordinary' THEN position END)
        AS root_position,                      -- With method_id, its row in fallback_cause.
    cause_role                                 -- What it is to that cause, as in fallback_root.
FROM operator_placement AS placed
LEFT JOIN rejected_operator ON rejected_operator.operator_id = placed.operator_id
LEFT JOIN silent_operator ON silent_operator.operator_id = placed.operator_id
LEFT JOIN fallback_root ON fallback_root.method_id = placed.method_id AND fallback_position = position
WHERE NOT is_delegated
UNION ALL
SELECT model.name, method.name, '(instruction ' || instruction.position || ')', instruction.kernel,
    NULL, NULL, NULL, instruction.position, NULL, method.id, model.id, instruction.kernel_kind,
    NULL, NULL,
    coalesce(root_position, CASE WHEN kernel_kind <> 'ordinary' THEN instruction.position END),
    cause_role
FROM model
JOIN method ON method.model_id = model.id
JOIN instruction ON instruction.method_id = method.id
LEFT JOIN fallback_root
    ON fallback_root.method_id = method.id AND fallback_position = instruction.position
WHERE instruction.kind = 'kernel'
    AND NOT EXISTS (SELECT 1 FROM stage WHERE stage.method_id = method.id AND is_linked)
