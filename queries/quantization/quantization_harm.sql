-- The rankings that `etdb quantization --save` stored: a row for each quantizer.
SELECT
    model.name AS model,                  -- The model.
    method.name AS method,                -- The method.
    ranked.position AS position,          -- Its place in the ranking; 0 is the most harmful.
    ranked.module AS module,              -- The module that it belongs to.
    ranked.kind AS kind,                  -- activation or weight.
    ranked.name AS name,                  -- The tensor.
    ranked.harm_pct AS harm_pct,          -- Its share of the outputs' squared error.
    ranked.is_cause AS is_cause,          -- Whether its layer was confirmed as a cause.
    ranked.sqnr_db AS sqnr_db,            -- Its own tensor's signal over noise, in decibels.
    ranked.worst_channel AS worst_channel,        -- The channel in which that is lowest.
    ranked.worst_channel_sqnr_db AS worst_channel_sqnr_db,  -- That channel's ratio.
    ranked.clipped_pct AS clipped_pct,    -- The share of its values outside its range.
    ranked.dtype AS dtype,                -- Such as int8.
    ranked.scale AS scale,                -- Its only or greatest scale.
    ranked.source AS source,              -- The module's call, as file:line.
    saved.inputs AS inputs,               -- The inputs that it was evaluated on, in words.
    saved.id AS result_id,                -- The row of quantization_result.
    model.id AS model_id                  -- The model's row.
FROM model
JOIN method ON method.model_id = model.id
JOIN stage ON stage.method_id = method.id
JOIN quantization_result AS saved ON saved.stage_id = stage.id
JOIN quantizer_result AS ranked ON ranked.result_id = saved.id
