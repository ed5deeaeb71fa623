"""The list of commands."""

from collections import UserDict
from importlib import import_module
from typing import Any

import click

from etdb.cli.program import Program


class Commands(UserDict[str, Any]):
    """Imports a command when it is asked for, so that none pays for the others."""

    def __getitem__(self, name: str) -> Any:
        module, _, function = self.data[name].partition(".")
        return getattr(import_module(f"{__package__}.{module}"), function)


class GroupedProgram(Program):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """In the order in which they are met, not the alphabet's."""
        return list(self.commands)
