"""Create and look up a model's methods, which every kind of file refers to and none owns."""

from collections.abc import Collection

import sqlalchemy as sa

from etdb.notes import note
from etdb.store import schema as s
from etdb.store.names import listed
from etdb.store.writer import Writer
from etdb.text.arguments import option

ASSUMED_NAME = "forward"


class Methods:
    """Gives each method an id by its name, so that the order of the files does not matter."""

    def __init__(self, writer: Writer, model_id: int) -> None:
        self._writer = writer
        self._model_id = model_id
        rows = writer.connection.execute(sa.select(s.method).where(s.method.c.model_id == model_id))
        self._ids: dict[str, int] = {}
        self._has_assumed = False
        for row in rows:
            self._ids[row.name] = row.id
            self._has_assumed |= row.name_is_assumed

    def id_of(self, name: str, assumed: bool = False) -> int:
        if name not in self._ids:
            self._ids[name] = self._writer.add(
                s.method, model_id=self._model_id, name=name, name_is_assumed=assumed
            )
            self._has_assumed |= assumed
        return self._ids[name]

    def learn(self, names: Collection[str]) -> None:
        """Replace the assumed method name, if these names of computing methods settle it."""
        if not self._has_assumed or (ASSUMED_NAME not in names and len(names) != 1):
            return
        name = ASSUMED_NAME if ASSUMED_NAME in names else next(iter(names))
        if len(names) > 1:
            _note_choice(names)
        if name == ASSUMED_NAME or name not in self._ids:
            self._ids[name] = self._ids.pop(ASSUMED_NAME)
            self._writer.update(s.method, self._ids[name], name=name, name_is_assumed=False)
            self._has_assumed = False

    def id_of_unnamed(self) -> int:
        """Return the method for a graph that names none: the only computing one, or forward."""
        names = self.computing()
        if len(names) == 1:
            return self._ids[names[0]]
        if ASSUMED_NAME in names and not self._has_assumed:
            _note_choice(names)
        return self.id_of(ASSUMED_NAME, assumed=True)

    def computing(self) -> list[str]:
        return computing_methods(self._writer.connection, self._model_id)

    def artifact_without_method(self) -> int | None:
        """Return a file assumed to be forward, if the model has several other methods instead."""
        if not self._has_assumed or len(self.computing()) < 3:
            return None
        stages = sa.select(s.stage.c.artifact_id).join(s.method)
        artifact_id: int | None = self._writer.connection.scalar(
            stages.where(s.method.c.model_id == self._model_id, s.method.c.name_is_assumed)
        )
        return artifact_id


def computing_methods(connection: sa.Connection, model_id: int) -> list[str]:
    """Return the names of the methods that do more than return a constant."""
    computes = sa.or_(
        *(
            sa.exists().where(table.c.method_id == s.method.c.id)
            for table in (s.instruction, s.mapped_instruction, s.stage)
        )
    )
    query = sa.select(s.method.c.name).where(s.method.c.model_id == model_id, computes)
    return sorted(connection.scalars(query))


def _note_choice(names: Collection[str]) -> None:
    note(
        f"a graph that names no method is taken to be {ASSUMED_NAME}, of {listed(sorted(names))}; "
        f"choose another with {option('method')}"
    )


def drop_unused_methods(writer: Writer, model_id: int) -> None:
    users = (s.artifact_part, s.mapped_instruction, s.test_case, s.attachment)
    unused = sa.select(s.method.c.id).where(
        s.method.c.model_id == model_id,
        s.method.c.program_id.is_(None),
        *(~sa.exists().where(table.c.method_id == s.method.c.id) for table in users),
    )
    writer.delete(s.method, s.method.c.id.in_(writer.connection.scalars(unused).all()))
