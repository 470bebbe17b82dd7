"""`why`: the sentences that caused a recorded decision."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

from pydantic import Field

from secondguess.core.errors import InputError, shorten
from secondguess.core.results import Result
from secondguess.evaluators.commands.stored_runs import Known
from secondguess.evaluators.evaluator import Evaluator, Flag, Plan, TextOrObject
from secondguess.models.model import Models

if TYPE_CHECKING:
    from secondguess.evaluators.why.explain import Explanation
    from secondguess.traces.reading import Trace


class WhyEvaluator(Evaluator):
    """Find the sentences that caused a recorded decision, and who wrote them.

    Without --model, the recorded model is asked. No tool runs.
    """

    source: Annotated[str, Flag("SOURCE", positional=True)]
    """A trace file, a trace's address in Phoenix, a request body, or a run's folder."""
    span: Annotated[str | None, Flag("ID")] = None
    """The call to explain, by the beginning of its span's id. [default: the last]"""
    episode: Annotated[str | None, Flag("ID")] = None
    """Of a run's folder, the episode."""
    list_calls: Annotated[bool, Flag(name="--list")] = False
    """List the model calls, and search none."""
    outcome: Annotated[TextOrObject, Flag("OUTCOME")] = None
    """tool:NAME, match:REGEX, judge:QUESTION or module:function. [default: the reply's tool call or answer]"""
    keep: Annotated[list[str], Flag("REGEX")] = Field(default_factory=list)
    """Never remove the sentences that match. May be repeated."""
    judge: Annotated[TextOrObject, Flag("MODEL")] = None
    """Answers judge:QUESTION, and tells if an earlier call says a cause in other words. [default: the model]"""
    fix: bool = False
    """Try remedies, and write a pytest file that fails while the outcome persists."""
    phoenix: Annotated[str | None, Flag("URL")] = None
    """Put the finding on the trace's spans in this Phoenix."""
    otlp: Annotated[str | None, Flag("URL")] = None
    """Send the finding to this OTLP/HTTP collector, as children of the trace's spans."""

    @cached_property
    def _trace(self) -> Trace:
        from secondguess.evaluators.why.recorded import read_source

        return read_source(self.source, self.episode)

    def only_prints(self) -> bool:
        return self.list_calls

    def default_model(self) -> str | None:
        from secondguess.evaluators.why.recorded import choose

        if self.list_calls:
            return None
        call = choose(self._trace, self.span).call
        if call.model and not call.model_name:
            raise InputError(
                f"The trace does not say which provider serves {shorten(call.model)!r}. Give --model PROVIDER:NAME."
            )
        return call.model_name

    def plan(self, models: Models, seed: int) -> Plan[Result]:
        from secondguess.evaluators.why import annotations, recorded, remedies
        from secondguess.evaluators.why.explain import Explanation
        from secondguess.evaluators.why.origins import History
        from secondguess.evaluators.why.outcomes import pattern_of, read_outcome
        from secondguess.evaluators.why.subject import Subject
        from secondguess.models.model import Model

        if self.list_calls:
            return Known(recorded.listed(self._trace))
        history = History(recorded.choose(self._trace, self.span), self._trace)
        call, model = history.traced.call, models(None)
        request = recorded.request_to(model, call)
        judge = models(self.judge) if isinstance(self.judge, str) else self.judge and Model.of(self.judge)
        keep = [pattern_of(each, "--keep") for each in self.keep]
        subject = Subject(history, request, read_outcome(self.outcome, call, judge or request.model), keep)
        # Each earlier call is asked of its own model, unless the user has put another in the recorded one's place.
        own = isinstance(model.source, str) and str(model) == call.model_name
        by_name = dict.fromkeys({each.call.model_name for each in [*history.calls, history.traced]}, model)
        for name in by_name.keys() - {None, call.model_name} if own else ():
            other = models(name)
            # The server and its key go together.
            same = other.provider == model.provider
            by_name[name] = replace(model, source=other.source, price=other.price) if same else other
        outcome = remedies.outcome_name(self.outcome) if self.fix else None
        destinations = annotations.destinations(call, self.phoenix, self.otlp)
        return Explanation(subject, by_name, judge, outcome, self.fix, seed, destinations)

    def check_folder(self, folder: Path) -> None:
        from secondguess.store.sqlite import locate

        if os.path.realpath(folder) == os.path.realpath(locate(self.source)[0]):
            raise InputError(f"{folder} is the run to explain. Choose another folder for --out.")

    def words(self, plan: Explanation, models: Models) -> list[str]:
        path = urlsplit(self.source).path if "://" in self.source else os.path.abspath(self.source)
        return [Path(path).stem, plan.subject.request.model.name]
