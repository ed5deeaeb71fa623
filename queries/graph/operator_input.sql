-- What each operator reads: another operator's result, a weight, or an input of the graph.
SELECT
    model.name AS model,                       -- The model.
    method.name AS method,                     -- The method.
    stage.name AS stage,                       -- The stage.
    operator.name AS operator,                 -- The reader.
    edge.position,                             -- The value's place among those that it reads.
    edge.argument,                             -- The argument that the value is passed as.
    value.name AS value_name,                  -- The value's name.
    value.kind,                                -- input, parameter, buffer, constant or result.
    value.qualified_name,                      -- A weight's name in the state dict.
    value.dtype,                               -- The value's type.
    value.shape,                               -- The value's shape.
    producer.name AS producer,                 -- The operator that computes it, if one does.
    operator.id AS operator_id,                -- The reader's row in operator.
    producer.id AS producer_id                 -- The producer's row in operator.
FROM edge
JOIN operator ON operator.id = edge.operator_id
JOIN value ON value.id = edge.value_id
JOIN stage ON stage.id = operator.stage_id
JOIN method ON method.id = stage.method_id
JOIN model ON model.id = method.model_id
LEFT JOIN operator AS producer ON producer.id = value.operator_id
