"""Variables as users refer to them: by name or as themselves, one or several."""

from collections.abc import Iterable

from mixwell.graph import Node

Names = str | Node | Iterable[str | Node] | None


def name_of(variable: str | Node) -> str:
    return str(variable.name if isinstance(variable, Node) else variable)


def names_of(variables: Names) -> list[str]:
    if isinstance(variables, str | Node):
        return [name_of(variables)]
    return [] if variables is None else [name_of(variable) for variable in variables]
