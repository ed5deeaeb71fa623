-- The totals of each method that a graph or a program describes, as `etdb delegation --by method`
-- and `etdb history` show them. A figure is null where the files do not say.
SELECT
    model,                                     -- The model.
    method,                                    -- The method.
    stage,                                     -- The stage whose nodes are counted; null if no graph.
    delegates,                                 -- Its delegate calls.
    delegate_outputs,                          -- The values that they return.
    delegated,                                 -- The nodes inside delegates.
    nodes - delegated + delegate_outputs
        AS non_delegated,                      -- The nodes outside, with a getitem for each such value.
    CAST(100 * delegated AS DOUBLE PRECISION) / nullif(nodes + delegate_outputs, 0)
        AS delegated_pct,                      -- The share of all its nodes that is delegated.
    CASE WHEN has_program THEN kernels END AS cpu_kernels,  -- The program's calls of CPU kernels.
    CASE WHEN has_program THEN (
        SELECT CAST(coalesce(sum(size_bytes), 0) AS BIGINT) FROM arena WHERE method_id = totals.method_id
    ) END AS planned_bytes,                    -- The size of its arenas; no delegate's own memory.
    stage IS NOT NULL OR calls + kernels > 0 AS has_work,  -- False if it only returns a constant.
    has_program,                               -- True if a stored program holds it.
    method_id,                                 -- The method's row.
    model_id,                                  -- The model's row.
    CASE WHEN has_program THEN (
        SELECT CAST(coalesce(sum(size_bytes), 0) AS BIGINT) FROM arena
        WHERE method_id = totals.method_id AND is_shared
    ) END AS shared_bytes                      -- The part of planned_bytes that all methods share.
FROM (
    -- The delegates list their nodes, and the graph places them. If the two disagree, a pass
    -- changed the graph after it was recorded, and the number of its nodes is unknown.
    SELECT model, method, method_id, model_id, stage, has_program, calls, kernels,
        CASE WHEN is_complete THEN calls END AS delegates,
        CASE WHEN is_complete THEN outputs END AS delegate_outputs,
        coalesce(CASE WHEN is_complete THEN listed END, placed) AS delegated,
        CASE WHEN is_complete AND listed <> placed THEN NULL ELSE nodes END AS nodes
    FROM (
        SELECT model.name AS model, method.name AS method, method.id AS method_id, model.id AS model_id,
            stage.name AS stage, method.program_id IS NOT NULL AS has_program, count(delegate.id) AS calls,
            (SELECT count(*) FROM instruction WHERE method_id = method.id AND kind = 'kernel') AS kernels,
            CASE WHEN count(node_count) = count(delegate.id)
                THEN CAST(coalesce(sum(node_count), 0) AS BIGINT) END AS listed,
            CASE WHEN count(output_count) = count(delegate.id)
                THEN CAST(coalesce(sum(output_count), 0) AS BIGINT) END AS outputs,
            CASE WHEN stage.name IS NOT NULL THEN (
                SELECT CAST(coalesce(sum(1 + getitem_count), 0) AS BIGINT)
                FROM operator_placement WHERE method_id = method.id
            ) END AS nodes,
            -- The files give only a total for each tie group.
            CASE WHEN stage.name IS NOT NULL THEN (
                SELECT CASE WHEN count(n) = count(*) THEN CAST(coalesce(sum(n), 0) AS BIGINT) END
                FROM (
                    SELECT CASE WHEN tie_group IS NULL AND count(is_delegated) = count(*)
                        THEN sum(CASE WHEN is_delegated THEN 1 + getitem_count ELSE 0 END)
                        ELSE max(tie_delegated_count) END AS n
                    FROM operator_placement WHERE method_id = method.id GROUP BY tie_group
                ) AS ties
            ) END AS placed,
            -- An ETRecord lists no delegates inside branches, and none at all if it has no maps.
            CASE WHEN method.program_id IS NOT NULL THEN TRUE ELSE NOT EXISTS (
                SELECT 1 FROM operator_placement
                WHERE method_id = method.id AND is_delegated IS NULL AND (branch <> '' OR NOT (
                    EXISTS (SELECT 1 FROM delegate WHERE method_id = method.id)
                    OR EXISTS (SELECT 1 FROM instruction WHERE method_id = method.id AND kind = 'kernel')
                ))
            ) END AS is_complete
        FROM model
        JOIN method ON method.model_id = model.id
        LEFT JOIN stage ON stage.method_id = method.id AND stage.is_linked
        LEFT JOIN delegate ON delegate.method_id = method.id
        GROUP BY model.name, model.id, method.name, method.id, stage.name
    ) AS counted
) AS totals
WHERE has_program OR stage IS NOT NULL OR calls + kernels > 0
