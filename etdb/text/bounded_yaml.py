"""Parse YAML within limits on its nesting, and on what its aliases expand to."""

from itertools import chain
from typing import Any

import yaml

MAX_DEPTH = 16
MAX_ITEMS = 1_000_000
_CHARACTERS_AN_ITEM = 64


class YamlLimitError(yaml.YAMLError):
    """The message names the limit, and can follow the file's name."""


class ShallowLoader(yaml.SafeLoader):
    """Limits nesting, since PyYAML recurses and its work per token grows with the depth."""

    def fetch_more_tokens(self) -> None:
        if self.flow_level + len(self.indents) > MAX_DEPTH:
            raise YamlLimitError(f"is nested more than {MAX_DEPTH} deep")
        super().fetch_more_tokens()


def load_yaml(text: str) -> Any:
    """Return a document as plain lists, dicts and scalars."""
    loader = ShallowLoader(text)
    root = loader.get_single_node()
    if root is None:
        return None
    _count_items(root, {})
    return loader.construct_document(root)


def _count_items(node: yaml.Node, counted: dict[yaml.Node, int]) -> int:
    """Count a node's items with its aliases expanded, and raise if they are too many."""
    if isinstance(node, yaml.ScalarNode):
        return 1 + len(node.value) // _CHARACTERS_AN_ITEM
    if node not in counted:
        counted[node] = MAX_ITEMS  # What an alias of it counts for, from inside it.
        inner = chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value
        counted[node] = 1 + sum(_count_items(each, counted) for each in inner)
        if counted[node] > MAX_ITEMS:
            raise YamlLimitError(f"has aliases that expand to over {MAX_ITEMS:,} items")
    return counted[node]
