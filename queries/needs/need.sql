-- The rows of `etdb needs`: the kernels and backends that each method of a program calls, with the
-- library that has each.
SELECT
    model.name AS model,                       -- The model.
    method.name AS method,                     -- The method.
    needed.kind,                               -- kernel or backend.
    needed.name,                               -- Such as aten::add.out or XnnpackBackend.
    needed.library,                            -- The CMake target that registers it; null if none does.
    needed.availability,                       -- standard, missing, unlisted or custom, as in program_need.
    needed.call_count AS calls,                -- The instructions that call it.
    needed.dtypes,                             -- The dtypes of a kernel's tensors.
    needed.layouts,                            -- Their dim orders, in words.
    coalesce(nullif(operator.module, ''), CASE WHEN operator.id IS NOT NULL THEN '(top level)' END)
        AS module,                             -- The module of a kernel's first call, if a graph is loaded.
    (SELECT file || ':' || line FROM source WHERE id = operator.source_id)
        AS source,                             -- That call's source line.
    needed.first_call,                         -- That call's instruction.
    needed.kernel_keys,                        -- Each combination of dtypes and dim orders, as gen_oplist writes it.
    needed.build_option,                       -- The CMake option that builds the library.
    needed.library_release,                    -- The release of ExecuTorch whose libraries those are.
    method.id AS method_id,                    -- The method's row.
    model.id AS model_id                       -- The model's row.
FROM model
JOIN method ON method.model_id = model.id
JOIN program_need AS needed ON needed.method_id = method.id
LEFT JOIN operator ON needed.kind = 'kernel' AND operator.id = (
    SELECT min(operator_id)
    FROM instruction JOIN instruction_operator ON instruction_id = instruction.id
    WHERE instruction.method_id = method.id AND instruction.position = needed.first_call
)
