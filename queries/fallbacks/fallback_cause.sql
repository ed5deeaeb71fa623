-- The rows of `etdb fallbacks --by cause`, without times: an operator, with the fallbacks that exist
-- only because of it. Each row of the view fallback is in the one with its method_id and
-- root_position. A method that was not lowered has one cause for all its ordinary fallbacks.
SELECT
    model,                                     -- The model.
    method,                                    -- The method.
    CASE WHEN cause_kind = 'boundary' OR member.root_position IS NULL THEN '(top level)'
        ELSE module END AS module,             -- The root's module.
    CASE WHEN member.root_position IS NOT NULL THEN coalesce(cause_op, op) END
        AS op,                                 -- What the root calls, or the operator that was decomposed.
    fallbacks,                                 -- How many fallbacks it has, the root included.
    CASE WHEN member.root_position IS NULL THEN 'nothing in this method is delegated'
        ELSE coalesce(cause_reason, reason) END AS reason,  -- Why the root is on the CPU.
    CASE WHEN member.root_position IS NULL THEN 'not_lowered' ELSE cause_kind END
        AS cause,                              -- As fallback_root.cause_kind; or not_lowered.
    CASE WHEN member.root_position IS NULL THEN
        'Pass a partitioner for the device, as in '
        || '`to_edge_transform_and_lower(exported, partitioner=[XnnpackPartitioner()])`.'
        ELSE cause_fix END AS fix,             -- What to change.
    cause_call AS source_call,                 -- The call in the source, such as layer_norm.
    CASE WHEN cause_kind = 'boundary' OR member.root_position IS NULL THEN NULL
        ELSE source END AS source,             -- Where that is.
    CASE WHEN member.root_position IS NOT NULL THEN operator END AS operator,  -- The root's name.
    CASE WHEN cause_kind IS NULL THEN kind ELSE 'ordinary' END
        AS kind,                               -- ordinary if any of its fallbacks is; or the root's kind.
    CASE WHEN cause_kind = 'boundary' OR member.root_position IS NULL THEN NULL
        ELSE reason_basis END AS reason_basis, -- As in fallback.
    member.root_position,                      -- The root's position; null if the method was not lowered.
    member.method_id,                          -- The method's row.
    model_id                                   -- The model's row.
FROM (
    SELECT model, method, module, op, reason, source, operator, kind, reason_basis, position,
        root_position, method_id, model_id,
        count(*) OVER cause AS fallbacks, min(position) OVER cause AS first_position
    FROM fallback
    WINDOW cause AS (PARTITION BY model_id, model, method_id, root_position)
) AS member
LEFT JOIN fallback_root AS root
    ON root.method_id = member.method_id AND root.fallback_position = member.position
WHERE member.position = coalesce(member.root_position, first_position)
