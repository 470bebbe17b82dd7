"""Makes an evaluator's command from its class."""

import dataclasses
import enum
import inspect
import json
import types
import typing
from collections.abc import Callable
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic.fields import FieldInfo
from typer import Argument, Option

from secondguess.cli.flags import ModelFlags, ResultFlags, RunFlags, with_flags
from secondguess.cli.output import keep, perform, say
from secondguess.core.errors import InputError
from secondguess.evaluators.evaluator import Evaluator, flag_of

_OWN = "option_"
"""Keeps an option's name apart from those of the shared flags."""


def command_of(name: str, kind: type[Evaluator]) -> Callable[..., None]:
    fields = kind.model_fields

    def command(flags: RunFlags | ResultFlags, **typed: Any) -> None:
        models: ModelFlags = typed.pop("models", ModelFlags())
        given = {key.removeprefix(_OWN): value for key, value in typed.items() if value is not None}
        options = {key: _read(key, fields[key], value) for key, value in given.items()}
        if kind.model_option:
            # It is the only model here, so --base-url and --price are meant for it.
            models = dataclasses.replace(models, model=options.get(kind.model_option) or models.model)
            options[kind.model_option] = models.model
        evaluator = kind._of(options, name)
        models = dataclasses.replace(models, model=models.model or evaluator.default_model())
        plan = evaluator.plan(models.read, flags.seed)
        if evaluator.only_prints():
            keep(plan, ResultFlags(json=flags.json))
            return
        if flags.out:
            evaluator.check_folder(flags.out)
        if isinstance(flags, ResultFlags):
            evaluator.verify(keep(plan, flags))
            return
        words = evaluator.words(plan, models.read)
        plan = plan if flags.dry_run else evaluator.watched(plan, say)
        evaluator.verify(perform(plan, models, flags, name, *words))

    groups = {"models": ModelFlags, "flags": RunFlags} if kind.calls_models else {"flags": ResultFlags}
    taken = {"--help", *(_dashed(key) for group in groups.values() for key in group.__annotations__)}
    for key, field in fields.items():
        if (flag := _spelling(key, field)) in taken:
            raise InputError(f"The evaluator {name!r} must rename its option {key!r}: {flag} is taken.")
    # Help lists the class's own flags before those that it inherits. Arguments keep their order.
    declared = inspect.get_annotations(kind)
    keys = sorted(fields, key=lambda key: not (flag_of(fields[key]).positional or key in declared))
    own = [_parameter(key, fields[key]) for key in keys]
    shared = [Parameter(key, Parameter.KEYWORD_ONLY, annotation=group) for key, group in groups.items()]
    vars(command)["__signature__"] = inspect.Signature([*own, *shared])
    command.__doc__ = kind.__doc__
    return with_flags(command)


def _dashed(key: str) -> str:
    return f"--{key.replace('_', '-')}"


def _spelling(key: str, field: FieldInfo) -> str:
    return flag_of(field).name or _dashed(key)


def _typed_as(field: FieldInfo) -> Any:
    """The type that Typer reads for a field, or None where we read the text."""
    kind = field.annotation
    if typing.get_origin(kind) in (typing.Union, types.UnionType):
        kind, *others = (each for each in typing.get_args(kind) if each is not type(None))
        if others:
            return None
    item = next(iter(typing.get_args(kind)), None) if typing.get_origin(kind) is list else kind
    chosen = typing.get_origin(kind) is Literal or isinstance(item, enum.EnumType)
    simple = item in (str, int, float, Path) or kind is bool or chosen
    return None if flag_of(field).read else str if kind is Any else kind if simple else None


def _parameter(key: str, field: FieldInfo) -> Parameter:
    flag, kind, spelling = flag_of(field), _typed_as(field), _spelling(key, field)
    default = field.default if kind and not field.default_factory else None
    default = Parameter.empty if field.is_required() else default
    about: dict[str, Any] = {"help": field.description, "metavar": flag.metavar}
    for limit, bound in {"min": "ge", "max": "le"}.items():
        about[limit] = next((getattr(each, bound) for each in field.metadata if hasattr(each, bound)), None)
    if kind is bool and default is not False:
        spelling += f"/--no-{spelling.removeprefix('--')}"
    if flag.positional:
        about["metavar"] = flag.metavar or key.upper()
    how = Argument(**about) if flag.positional else Option(spelling, **about)
    return Parameter(
        _OWN + key, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind or str, how]
    )


def _read(key: str, field: FieldInfo, value: Any) -> Any:
    """A type that Typer does not read is JSON or plain text, unless the flag has its own reader."""
    if _typed_as(field):
        return value
    read = flag_of(field).read
    try:
        return (read or json.loads)(value)
    except InputError:
        raise
    except ValueError as error:
        if not (read or value.lstrip().startswith(("{", "["))):
            return value
        fault = "is not valid JSON" if isinstance(error, json.JSONDecodeError) else "cannot be read"
        raise InputError(f"{_spelling(key, field)} {fault}: {error}.") from None
