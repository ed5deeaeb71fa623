-- The rows of `etdb delegation`, for each method: nodes inside and outside delegates, counted as
-- ExecuTorch's get_delegation_info counts them. A method with no graph lists its CPU kernels. A count
-- is null where the files do not say, and sum() skips nulls, so take totals from build_method.
SELECT DISTINCT
    model,                                     -- The model.
    method,                                    -- The method.
    op_type,                                   -- The nodes' name less its numeric suffix; or the kernel.
    CASE WHEN count(delegated) OVER own = count(*) OVER own THEN CAST(sum(delegated) OVER own AS BIGINT) END
        AS delegated,                          -- The nodes inside delegates.
    CASE WHEN count(non_delegated) OVER own = count(*) OVER own THEN CAST(sum(non_delegated) OVER own AS BIGINT) END
        AS non_delegated,                      -- The nodes outside them.
    method_id,                                 -- The method's row.
    model_id                                   -- The model's row.
FROM (
    SELECT model, method, method_id, model_id, op_type, delegated, nodes - delegated AS non_delegated
    FROM (
        -- The files give only a total for a tie group, which tells nothing if its types differ.
        SELECT model, method, method_id, model_id, op_type, sum(nodes) AS nodes, CASE
            WHEN tie_group IS NULL AND count(is_delegated) = count(*)
                THEN sum(CASE WHEN is_delegated THEN nodes ELSE 0 END)
            WHEN count(*) OVER (PARTITION BY model, method, method_id, model_id, tie_group) = 1
                THEN max(tie_delegated_count)
        END AS delegated
        FROM (
            -- Each operator, and then the getitem nodes that read it.
            SELECT model, method, method_id, model_id, is_delegated, tie_group, tie_delegated_count,
                CASE getitems WHEN 0 THEN op_type ELSE 'getitem' END AS op_type,
                CASE getitems WHEN 0 THEN 1 ELSE getitem_count END AS nodes
            FROM operator_placement CROSS JOIN (SELECT 0 AS getitems UNION ALL SELECT 1) AS kinds
            WHERE getitems <= getitem_count
        ) AS nodes
        GROUP BY model, method, method_id, model_id, op_type, tie_group
    ) AS graph_nodes
    UNION ALL
    -- Each output of a delegate is read by a getitem outside it.
    SELECT model, method, method_id, model_id, 'getitem', 0, delegate_outputs
    FROM build_method
    WHERE stage IS NOT NULL AND coalesce(delegate_outputs, 1) > 0
    UNION ALL
    SELECT model.name, method.name, method.id, model.id, instruction.kernel,
        CASE WHEN NOT EXISTS (SELECT 1 FROM delegate WHERE method_id = method.id) THEN 0 END, 1
    FROM model
    JOIN method ON method.model_id = model.id
    JOIN instruction ON instruction.method_id = method.id
    WHERE instruction.kind = 'kernel' AND instruction.kernel <> ''
        AND NOT EXISTS (SELECT 1 FROM stage WHERE method_id = method.id AND is_linked)
) AS parts
-- SQLite passes a filter down through a window, but not through GROUP BY over a subquery.
WINDOW own AS (PARTITION BY model, method, method_id, model_id, op_type)
