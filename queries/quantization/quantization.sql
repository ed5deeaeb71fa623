-- Each quantized activation and weight. A method's are those of its stage `quantized`, or else of
-- the earliest stage that has any. A stage that keeps its weights in torchao's tensor subclasses has
-- no scales, and is the last choice. The table quantizer holds every stage's.
SELECT
    model.name AS model,                       -- The model.
    method.name AS method,                     -- The method.
    CASE quantizer.module WHEN '' THEN '(top level)' ELSE quantizer.module END
        AS module,                             -- What produces an activation, or reads a weight or an input.
    quantizer.kind,                            -- activation or weight.
    quantizer.name,                            -- An activation's node, or a weight's name.
    quantizer.role,                            -- input, result or cache; weight, bias or constant.
    quantizer.dtype,                           -- Such as int4 or int8.
    quantizer.granularity,                     -- What has a scale of its own: tensor, channel, group or token.
    quantizer.is_dynamic,                      -- True if its scales are worked out on each call.
    quantizer.scale,                           -- Its only or greatest scale; null if it is dynamic.
    quantizer.min_scale,                       -- Its least scale.
    quantizer.zero_point,                      -- Null if it is dynamic, or if several differ.
    (quantizer.quant_min - quantizer.zero_point) * quantizer.scale
        AS range_min,                          -- The least number that it can hold, at that scale.
    (quantizer.quant_max - quantizer.zero_point) * quantizer.scale
        AS range_max,                          -- The greatest.
    quantizer.quant_max - quantizer.quant_min + 1
        AS levels,                             -- How many integers it has.
    quantizer.axis,                            -- The axis of its channels, or that its groups divide.
    quantizer.group_size,                      -- The elements in a group.
    quantizer.element_count AS elements,       -- How many numbers it holds; null if that varies.
    (quantizer.element_count * CASE WHEN substr(quantizer.dtype, 1, 3) IN ('int', 'uin')
        THEN CAST(ltrim(quantizer.dtype, 'uint') AS INTEGER) END + 7) / 8
        AS bytes,                              -- Its integers' size when packed, without scales.
    operator.op,                               -- What the module's operator calls.
    source.file || ':' || source.line AS source,  -- Where that was called.
    source.code,                               -- The text of that line.
    stage.name AS stage,                       -- The stage.
    operator.position,                         -- The operator's place in the stage.
    quantizer.id AS quantizer_id,              -- Its row in quantizer.
    stage.id AS stage_id,                      -- The stage's row.
    model.id AS model_id                       -- The model's row.
FROM model
JOIN method ON method.model_id = model.id
JOIN stage ON stage.id = (
    SELECT own.id FROM stage AS own
    WHERE own.method_id = method.id
        AND EXISTS (SELECT 1 FROM quantizer AS held WHERE held.stage_id = own.id)
    ORDER BY EXISTS (
        SELECT 1 FROM operator AS unpacking
        WHERE unpacking.stage_id = own.id
            AND unpacking.op = 'export.access_subclass_inner_tensor.default'
    ), CASE own.name
        WHEN 'quantized' THEN 0 WHEN 'aten' THEN 1 WHEN 'edge' THEN 2
        WHEN 'edge_after_transform' THEN 3 WHEN 'lowered' THEN 4 WHEN 'final' THEN 5 ELSE 6
    END, own.name
    LIMIT 1
)
-- A cross join makes SQLite choose the stage first, and not once for each quantizer.
CROSS JOIN quantizer
LEFT JOIN operator ON operator.id = quantizer.operator_id
LEFT JOIN source ON source.id = operator.source_id
WHERE quantizer.stage_id = stage.id
