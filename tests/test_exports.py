"""A user can name every type that a public function takes or returns."""

import importlib
import inspect
import typing

from langchain_core.language_models import BaseChatModel

import secondguess

PACKAGES = [
    importlib.import_module(f"secondguess{name}")
    for name in ("", ".agents", ".environments", ".evaluators", ".graphs", ".testing", ".traces")
]
PUBLIC = {
    f"{package.__name__}.{name}": getattr(package, name) for package in PACKAGES for name in package.__all__
}
# Some modules import these for the type checker alone.
LATE = {"BaseChatModel": BaseChatModel, "Scope": secondguess.Scope, "Session": secondguess.Session}
# A user is handed these, as also results, and never builds one. A scope is only passed on.
NOT_CALLED = ("secondguess.Session.__init__", "secondguess.evaluators.Probe.__init__", "secondguess.Scope.")


def types_in(hint):
    """Our own classes in an annotation, however deep. The keys of `Unpack` options count as parameters."""
    if typing.get_origin(hint) is typing.Unpack:
        yield from types_in(list(typing.get_type_hints(*typing.get_args(hint)).values()))
    elif isinstance(hint, list):
        for each in hint:
            yield from types_in(each)
    elif typing.get_origin(hint):
        yield from types_in([typing.get_origin(hint), *typing.get_args(hint)])
    elif inspect.isclass(hint) and hint.__module__.startswith("secondguess."):
        yield hint


def functions():
    """The public functions, and the constructors and methods of the public classes."""
    for name, thing in PUBLIC.items():
        if inspect.isfunction(thing):
            yield name, thing
        # The promise of a built-in evaluator is its options, and the methods of `Evaluator`.
        elif inspect.isclass(thing) and secondguess.Evaluator not in thing.__mro__[1:]:
            for member, method in inspect.getmembers(thing, inspect.isroutine):
                ours = (getattr(method, "__module__", None) or "").startswith("secondguess.")
                if ours and (member == "__init__" or not member.startswith("_")):
                    yield f"{name}.{member}", method


def test_every_type_in_a_public_signature_is_exported():
    used = {
        kind: name
        for name, function in functions()
        if not name.startswith(NOT_CALLED) and not name.endswith(("Report.of", "Result.of"))
        for kind in types_in(list(typing.get_type_hints(function, localns=LATE).values()))
        # A game's state goes only from one of its methods to the next.
        if not (kind.__module__.startswith("secondguess.environments") and kind.__name__.endswith("State"))
    }
    assert {secondguess.Episode, secondguess.Task, secondguess.Judge} <= used.keys()
    assert {kind.__name__: name for kind, name in used.items() if kind not in PUBLIC.values()} == {}


def test_the_main_concepts_are_in_the_top_package():
    names = (
        "AuditReport Result Estimate Player Environment Evaluator Remove Replace SetMove Scorer replay score"
    )
    assert set(names.split()) <= set(secondguess.__all__)
