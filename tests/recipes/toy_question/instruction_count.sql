-- How many instructions of each kind a method has. Those that only an ETRecord shows are left out.
SELECT
    model.id AS model_id,  -- The model's id.
    model.name AS model,  -- The model's name.
    method.name AS method,  -- The method's name.
    instruction.kind AS kind,  -- The kind of instruction, such as kernel or delegate.
    count(*) AS total  -- How many there are.
FROM instruction
JOIN method ON method.id = instruction.method_id
JOIN model ON model.id = method.model_id
WHERE instruction.program_id IS NOT NULL
GROUP BY model.id, model.name, method.name, instruction.kind
