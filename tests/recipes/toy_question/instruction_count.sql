-- How many instructions of each kind a method has.
SELECT
    model.name AS model,  -- The model's name.
    method.name AS method,  -- The method's name.
    instruction.kind AS kind,  -- The kind of instruction, such as kernel or delegate.
    count(*) AS total  -- How many there are.
FROM instruction
JOIN method ON method.id = instruction.method_id
JOIN model ON model.id = method.model_id
GROUP BY model.name, method.name, instruction.kind
