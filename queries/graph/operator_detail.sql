-- Every operator of every stage, with its source line, its first result and where it runs.
SELECT
    model.name AS model,                       -- The model.
    method.name AS method,                     -- The method.
    stage.name AS stage,                       -- The stage.
    stage.is_linked,                           -- True for the stage that delegation refers to.
    operator.position,                         -- Its place in the stage.
    operator.name AS operator,                 -- Its name.
    operator.op,                               -- What it calls, such as aten.add.Tensor.
    operator.op_type,                          -- Its name less the numeric suffix.
    operator.module,                           -- Its innermost module.
    graph.class_name AS module_class,          -- That module's class.
    source.file || ':' || source.line AS source,  -- Where it was called.
    source.code,                               -- The text of that line.
    operator_text.arguments,                   -- All its arguments, as a JSON object.
    result.dtype,                              -- The type of its first result.
    result.shape,                              -- The shape of its first result.
    operator.is_delegated,                     -- Null if the files do not say.
    operator.backend,                          -- The backend that took it.
    delegate.position AS delegate,             -- The number of the delegate that took it.
    operator.id AS operator_id,                -- Its row in operator.
    operator.precision,                        -- What it computes in, such as float32 or int8.
    operator.wrapped_op                        -- The operator that an auto_functionalized node calls.
FROM operator
JOIN stage ON stage.id = operator.stage_id
JOIN method ON method.id = stage.method_id
JOIN model ON model.id = method.model_id
JOIN graph ON graph.id = operator.graph_id
LEFT JOIN operator_text ON operator_text.id = operator.text_id
LEFT JOIN source ON source.id = operator.source_id
LEFT JOIN value AS result ON result.operator_id = operator.id AND result.position = 0
LEFT JOIN delegate ON delegate.id = operator.delegate_id
