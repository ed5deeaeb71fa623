-- Each KV cache of each model. Methods that share a cache have one row, so a model's planned rows
-- add up. Only a memory plan shows that they share it.
SELECT
    model.name AS model,                       -- The model.
    cache.methods,                             -- The methods that use it, joined by a comma and a space.
    cache.size_bytes AS bytes,                 -- Its size, with any scales and zero points.
    cache.bytes_per_token,                     -- What one position takes in all layers; null if unknown.
    cache.context_length,                      -- The positions that it holds; null if unknown, or all layers have a window.
    cache.dtype,                               -- The type of its keys and values.
    cache.layer_count AS layers,               -- Its pairs of keys and values; null if unknown.
    cache.scale_bytes,                         -- The part of bytes that is scales and zero points.
    cache.window_layer_count AS window_layers, -- The layers that keep only a sliding window.
    cache.window_length,                       -- The most positions that one of those holds.
    cache.window_bytes,                        -- The part of bytes that is in those layers.
    cache.is_planned,                          -- True if it is in an arena; null without a program.
    cache.basis,                               -- How it is known to be one: kernels, names, graph or metadata.
    method.id AS method_id,                    -- The row of the first of its methods.
    model.id AS model_id                       -- The model's row.
FROM model
JOIN method ON method.model_id = model.id
JOIN attention_cache AS cache ON cache.method_id = method.id
