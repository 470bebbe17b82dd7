"""YAML in the form that `read_records` gives for JSON, with the line of each object."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import yaml

from secondguess.core.errors import shorten
from secondguess.core.yaml_text import read_yaml
from secondguess.formats.json_records import JsonObject, Unquoted

_COMMENT = re.compile(r"[ \t]+(#.*)")


@dataclass(frozen=True)
class YamlObject(JsonObject):
    line: int


def read_yaml_values(text: str, source: str, may_be_cut: Callable[[str, str], bool]) -> object:
    """The document, with every scalar as it was written, even `no` and `007`.

    An unquoted value that a comment follows gets a warning if `may_be_cut(key, comment)`.
    """

    def convert(value: Any, node: yaml.Node, key: str) -> object:
        line = node.start_mark.line + 1
        if isinstance(node, yaml.MappingNode) and isinstance(value, dict):
            members = zip(value.items(), node.value, strict=False)
            return YamlObject([(str(k), convert(v, child, str(k))) for (k, v), (_, child) in members], line)
        if isinstance(node, yaml.SequenceNode) and isinstance(value, list):
            return [convert(item, child, key) for item, child in zip(value, node.value, strict=True)]
        if not (isinstance(node, yaml.ScalarNode) and node.style is None and isinstance(value, str)):
            return value
        comment = _COMMENT.match(text, node.end_mark.index)
        if comment and may_be_cut(key, comment[1]):
            warnings.warn(
                f"{source}, line {line}: YAML reads {shorten(comment[1], 30)!r} as a comment, so the {key} is "
                f"{shorten(value, 40)!r}. Put the whole {key} in single quotes.",
                stacklevel=2,
            )
        return Unquoted(value)

    document = read_yaml(text, source, as_text=True)
    # Only the nodes know where a value stands and whether it had quotes.
    root = yaml.compose(text, yaml.SafeLoader)
    return None if root is None else convert(document, root, "value")
