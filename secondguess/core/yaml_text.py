"""YAML from users, loaded as plain values in bounded time and memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import yaml

from secondguess.core.errors import InputError, shorten
from secondguess.core.files import fault, is_storable

MAX_DEPTH = 50
MAX_REPEATED = 1_000_000
"""How many characters aliases may add to a document."""
_MAX_NUMBER_LENGTH = 400


class MalformedYaml(InputError):
    """The text is not valid YAML. Valid YAML that is unsafe to load is a plain `InputError`."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


def read_yaml(text: str, source: str, first_line: int = 1, *, as_text: bool = False) -> object:
    """The one document in `text`, which starts at `first_line` of the file `source`.

    With `as_text`, every scalar stays the string that was written, even `no` and `007`.
    Raises `InputError` for bad syntax, a repeated key, an alias bomb and deep nesting.
    """
    with _syntax_errors(text, source, first_line):
        _check_size(text, source, first_line)
        return yaml.load(text, _TextLoader if as_text else _Loader)


@contextmanager
def _syntax_errors(text: str, source: str, first_line: int) -> Iterator[None]:
    line: int | None
    try:
        yield
    except InputError:
        raise
    except yaml.MarkedYAMLError as error:
        line = first_line + error.problem_mark.line if error.problem_mark else None
        cause = error.problem or "bad syntax"
    except yaml.reader.ReaderError as error:
        line, cause = first_line + text.count("\n", 0, error.position), "a control character"
    except (ValueError, OverflowError):
        line, cause = None, "an escape or a number is out of range"
    else:
        return
    raise MalformedYaml(str(fault(source, line, f"not valid YAML ({shorten(cause)}).")), line) from None


@dataclass
class _Extent:
    """A value as it would be with its aliases written out."""

    anchor: str | None = None
    size: int = 1
    depth: int = 0


def _check_size(text: str, source: str, first_line: int) -> None:
    """Measures the stream of events, so nothing is built before it is known to be small."""
    enclosing = [_Extent()]
    anchored: dict[str | None, _Extent] = {}
    repeated = 0
    for event in yaml.parse(text, yaml.SafeLoader):
        line = first_line + (event.start_mark.line if event.start_mark else 0)
        if isinstance(event, yaml.CollectionStartEvent):
            enclosing.append(_Extent(event.anchor))
            value = None
        elif isinstance(event, yaml.CollectionEndEvent):
            value = enclosing.pop()
        elif isinstance(event, yaml.ScalarEvent):
            value = _Extent(event.anchor, 1 + len(event.value))
        elif isinstance(event, yaml.AliasEvent):
            if any(extent.anchor == event.anchor for extent in enclosing):
                raise fault(source, line, "a YAML alias refers to itself. Write the value out.")
            value = anchored.get(event.anchor, _Extent())
            repeated += value.size
            if repeated > MAX_REPEATED:
                cause = f"YAML aliases expand past {MAX_REPEATED:,} characters. Write the values out."
                raise fault(source, line, cause)
        else:
            continue
        if value is not None:
            if value.anchor:
                anchored[value.anchor] = value
            enclosing[-1].size += value.size
            enclosing[-1].depth = max(enclosing[-1].depth, value.depth + 1)
        if len(enclosing) - 1 + (value.depth if value else 0) > MAX_DEPTH:
            raise fault(source, line, f"the YAML is nested more than {MAX_DEPTH} levels deep.")


def _refuse(node: yaml.Node, problem: str) -> yaml.YAMLError:
    return yaml.constructor.ConstructorError(problem=problem, problem_mark=node.start_mark)


class _Loader(yaml.SafeLoader):
    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        # PyYAML keeps the last of two equal keys without a word.
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise _refuse(key, f"the key {shorten(key.value, 40)!r} appears twice")
                seen.add(key.value)
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        # Base-60 numbers such as 1:2:3 take quadratic time.
        if node.tag.endswith((":int", ":float")) and len(node.value) > _MAX_NUMBER_LENGTH:
            raise _refuse(node, "a number is too long")
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError, TypeError, OverflowError):
            # PyYAML lets these out for values such as 2024-13-45 and `!!bool maybe`.
            raise _refuse(node, f"an impossible {node.tag.rpartition(':')[2]}; put it in quotes") from None

    def construct_scalar(self, node: yaml.ScalarNode | yaml.MappingNode) -> str:
        # PyYAML leaves an escaped emoji, "\ud83d\ude00", in two halves.
        units = str(super().construct_scalar(node)).encode("utf-16", "surrogatepass")
        text = units.decode("utf-16", "surrogatepass")
        if not is_storable(text):
            raise _refuse(node, "an escape is not a character")
        return text


class _TextLoader(_Loader):
    """Knows no implicit types, so every untagged scalar is a string."""


_TextLoader.yaml_implicit_resolvers = {}
