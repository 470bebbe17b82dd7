"""Objects of a JSON array, of JSON Lines or of YAML, each with the line on which it starts."""

import json
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from secondguess.core.errors import shorten
from secondguess.core.files import fault
from secondguess.core.yaml_text import read_yaml

_SPACE = re.compile(r"\s*")


@dataclass(frozen=True)
class JsonObject:
    """Keys and values in their order. A repeated key stays, where a dict would drop one silently."""

    pairs: list[tuple[str, object]]


class Unquoted(str):
    """A number, or any other value that was written without quotes, as it was written."""


# Numbers stay as written, so 1.10 keeps its zero and a huge one costs nothing. NaN is pandas' empty cell.
_DECODER = json.JSONDecoder(
    object_pairs_hook=JsonObject,
    parse_int=Unquoted,
    parse_float=Unquoted,
    parse_constant=lambda name: None if name == "NaN" else name,
)


def read_records(text: str, source: str) -> Iterator[tuple[int, JsonObject]]:
    """Each line number and object. Values are strings, booleans, None, lists and `JsonObject`s."""
    cursor = _Cursor(text, source)
    if cursor.take("["):
        while not cursor.take("]"):
            yield cursor.record()
            if not cursor.take(",") and cursor.peek() != "]":
                raise fault(source, cursor.line, "not valid JSON (expecting ',' or ']').")
        if cursor.peek():
            raise fault(source, cursor.line, "not valid JSON (text follows the array).")
    while cursor.peek():
        yield cursor.record()


class _Cursor:
    """A position in the text. The json module parses each object, but would not say where it stands."""

    def __init__(self, text: str, source: str) -> None:
        self.text, self.source = text, source
        self.position, self.line = 0, 1
        self._move(0)

    def peek(self) -> str:
        return self.text[self.position : self.position + 1]

    def take(self, mark: str) -> bool:
        found = self.peek() == mark
        if found:
            self._move(self.position + 1)
        return found

    def record(self) -> tuple[int, JsonObject]:
        line = self.line
        try:
            value, end = _DECODER.raw_decode(self.text, self.position)
        except json.JSONDecodeError as error:
            cause = error.msg.removesuffix(" at").removesuffix(" starting").lower()
            within = f" in the object that starts at line {line}" if error.lineno > line else ""
            raise fault(self.source, error.lineno, f"not valid JSON ({cause}){within}.") from None
        except RecursionError:
            raise fault(self.source, line, "the JSON is nested too deeply.") from None
        if not isinstance(value, JsonObject):
            raise fault(self.source, line, "expected a JSON object, in braces.")
        self._move(end)
        return line, value

    def _move(self, position: int) -> None:
        space = _SPACE.match(self.text, position)
        end = space.end() if space else position
        self.line += self.text.count("\n", self.position, end)
        self.position = end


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
