-- The advice that `etdb quantization --target ERROR --save` stored: a row for each step.
SELECT
    model.name AS model,                           -- The model.
    method.name AS method,                         -- The method.
    advice_step.step AS step,                      -- How many layers are in float; 0 is the model as it is.
    advice_step.module AS module,                  -- The layer that this step adds.
    advice_step.relative_error AS relative_error,  -- The outputs' error with the layers so far in float.
    advice_step.sqnr_db AS sqnr_db,                -- The same, in decibels.
    advice_step.extra_bytes AS extra_bytes,        -- An estimate of how much larger the weights then are.
    saved.target_error AS target_error,            -- The error that was asked for.
    saved.inputs AS inputs,                        -- The inputs that it was evaluated on, in words.
    saved.id AS result_id,                         -- The row of quantization_result.
    model.id AS model_id                           -- The model's row.
FROM model
JOIN method ON method.model_id = model.id
JOIN stage ON stage.method_id = method.id
JOIN quantization_result AS saved ON saved.stage_id = stage.id
JOIN advice_step ON advice_step.result_id = saved.id
