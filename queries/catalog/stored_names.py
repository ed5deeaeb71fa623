"""List the stored names, for shell completion."""

import sqlalchemy as sa

from etdb.store import schema as s


def stored_names(connection: sa.Connection, kind: str, name: str | None) -> list[str]:
    """List names of a `kind`: model, name (models and runs), or method or stage (of `name`)."""
    if kind in ("model", "name"):
        query = sa.select(s.model.c.name, s.run.c.name).outerjoin(s.run)
        pairs = connection.execute(query).all()
        runs = {f"{model}@{run}" for model, run in pairs if run and kind == "name"}
        return sorted({model for model, _ in pairs} | runs)
    methods = s.model.join(s.method)
    table, source = (s.method, methods) if kind == "method" else (s.stage, methods.join(s.stage))
    names = sa.select(table.c.name).distinct().select_from(source)
    if name:
        names = names.where(s.model.c.name == name.partition("@")[0])
    return sorted(connection.scalars(names))
