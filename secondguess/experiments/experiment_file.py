"""Reads an experiment file: its models, and its commands crossed into a grid."""

import contextlib
import itertools
import math
import tomllib
import typing
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from secondguess.core import registry
from secondguess.core.errors import InputError, explain, unknown
from secondguess.core.files import MEGABYTE, read_text
from secondguess.core.values import Frozen, as_json
from secondguess.evaluators.evaluator import SHARED, Evaluator, find_evaluator
from secondguess.experiments.experiment import Experiment, Step
from secondguess.models.model import Model, Models

MOST_PARTS = 1000


class ModelTable(Frozen):
    model: str
    base_url: str | None = None
    key_variable: str | None = None
    temperature: float | None = None
    max_tokens: int | None = None
    settings: dict[str, Any] = Field(default_factory=dict)
    concurrency: int | None = None
    price: tuple[float, float] | None = None
    timeout: float = Model.timeout
    retries: int = Model.retries


def read_experiment(path: Path, models: Models, seed: int) -> Experiment:
    """Every part is checked before any is run. Paths in the file start from the file's folder."""
    text = read_text(path, limit=MEGABYTE, what="an experiment file")
    with _at(str(path)):
        try:
            file = tomllib.loads(text)
        except (tomllib.TOMLDecodeError, RecursionError, ValueError) as error:
            raise InputError(f"This is not valid TOML: {error}.") from None
        kinds = registry.names("evaluators")
        _known("table", file, ["models", *kinds])
        named = _read_models(file.pop("models", {}))
        with contextlib.chdir(path.parent):
            steps = [step for kind in file for step in _read_steps(kind, file[kind], named, models, seed)]
        if not steps:
            raise InputError(f"There is nothing to run. Add a table: {', '.join(f'[[{k}]]' for k in kinds)}.")
    return Experiment(path.stem, steps)


@contextlib.contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise InputError(f"{place}: {explain(error)}.") from None
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _known(kind: str, table: object, names: list[str]) -> None:
    if not isinstance(table, dict):
        raise InputError("Expected a table of keys and values.")
    for key in table:
        if key not in names:
            raise unknown(kind, key, names)


def _read_models(tables: object) -> dict[str, Model]:
    if not isinstance(tables, dict):
        raise InputError("Write each model as a table, [models.NAME].")
    models = {}
    for name, table in tables.items():
        with _at(f"[models.{name}]"):
            _known("key", table, list(ModelTable.model_fields))
            fields = dict(ModelTable.model_validate(table))
            models[name] = Model(fields.pop("model"), **fields)
    return models


def _read_steps(
    kind: str, tables: Any, named: Mapping[str, Model], models: Models, seed: int
) -> Iterator[Step]:
    options = find_evaluator(kind)
    for number, table in enumerate(tables if isinstance(tables, list) else [tables], 1):
        with _at(f"[[{kind}]] {number}"):
            _known("key", table, [*SHARED, *options.model_fields])
            axes = {key: value for key, value in table.items() if _is_axis(options, key, value)}
            if not 0 < math.prod(map(len, axes.values())) <= MOST_PARTS:
                raise InputError(f"The lists must cross into 1 to {MOST_PARTS} parts.")
            for point in itertools.product(*axes.values()):
                crossed = dict(zip(axes, point, strict=True))
                fields = table | crossed
                shared = _Shared.model_validate({key: fields.pop(key) for key in SHARED if key in fields})
                if options.model_option and shared.model:
                    fields.setdefault(options.model_option, shared.model)
                # JSON's strict rules take text for a path and a list for a pair, and still no "3" for a number.
                evaluator = options.model_validate_json(as_json(fields), strict=True)
                evaluator = evaluator.replace(**{key: _absolute(value) for key, value in evaluator})
                plan = evaluator.plan(
                    _lookup(named, models, shared.model), seed if shared.seed is None else shared.seed
                )
                yield Step(shared.name or f"{kind} {number}", crossed, plan, evaluator)


def _absolute(value: Any) -> Any:
    """The work is done later, and from another folder."""
    if isinstance(value, list):
        return list(map(_absolute, value))
    return value.absolute() if isinstance(value, Path) else value


class _Shared(Frozen):
    name: str | None = None
    model: str | None = None
    seed: int | None = None


def _is_axis(options: type[Evaluator], key: str, value: object) -> bool:
    """A list where one value belongs is an axis of the grid."""
    wanted = options.model_fields[key].annotation if key in options.model_fields else None
    takes_list = any(
        typing.get_origin(kind) in (list, tuple, set, Sequence) for kind in (wanted, *typing.get_args(wanted))
    )
    return isinstance(value, list) and not takes_list


def _lookup(named: Mapping[str, Model], models: Models, default: str | None) -> Models:
    def lookup(name: str | None = None) -> Model:
        name = name or default
        if name is not None and ":" not in name:
            if name not in named:
                raise unknown("model", name, named)
            return named[name]
        if name is None and named:
            raise InputError(f"Say which model plays, with model = one of: {', '.join(named)}.")
        return models(name)

    return lookup
