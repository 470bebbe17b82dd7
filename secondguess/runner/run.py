"""A run: what many episodes share."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from os import PathLike
from pathlib import Path
from typing import TypeVar

from secondguess.core.errors import InputError, Unfinished
from secondguess.core.results import Calls, Result
from secondguess.models.access import Access
from secondguess.models.budget import Budget
from secondguess.runner.cluster.fleet import Fleet
from secondguess.runner.garbage import fewer_collections
from secondguess.runner.session import Session

R = TypeVar("R", bound=Result)


class Run:
    """The record and the limits that calls share. Pass it as `run=` to any entry point.

    With a `folder`, every call is stored as it returns, and whatever is run there again reuses it. Without
    one, the record lasts as long as this object. `max_calls` and `max_cost` bound the new calls made through
    this object. `concurrency` is the number of calls in flight for each model that does not set its own.
    With `ray`, the HOST:PORT of a Ray cluster's head, its nodes make the calls, under the same limits.
    """

    def __init__(
        self,
        folder: str | PathLike[str] | None = None,
        *,
        max_calls: int | None = None,
        max_cost: float | None = None,
        concurrency: int | None = None,
        ray: str | None = None,
        progress: bool = False,
    ) -> None:
        limits = {"max_calls": (max_calls, 0), "max_cost": (max_cost, 0), "concurrency": (concurrency, 1)}
        for name, (value, least) in limits.items():
            if value is not None and not value >= least:
                raise InputError(f"{name} must be at least {least}, not {value}.")
        self.folder = None if folder is None else Path(folder)
        self._budget = Budget(max_calls, max_cost)
        self._access = Access(self.folder, self._budget, concurrency, None if ray is None else Fleet(ray))
        self._progress = progress


async def conduct(run: Run | None, work: Callable[[Session], Awaitable[R]]) -> R:
    """Do one command's work in a run, and store its result as the run's latest.

    Raises `Unfinished`, with the partial result, when some of the work could not be done.
    """
    run = run or Run()
    # The work is a plan's method, and the plan holds its models.
    plan = getattr(work, "__self__", None)
    run._budget.check_all(plan)
    async with run._access.open() as gateway:
        session = Session(gateway, run._progress)
        if run._progress and plan is not None and hasattr(plan, "most_calls"):
            session.progress.most_calls = plan.most_calls()
        try:
            with session.progress, fewer_collections():
                result = await work(session)
        except Exception:
            # A mistake must not hide the result that the run had before.
            session.abandon()
            raise
        if session.unfinished:
            await gateway.drain()
        ledger = session.ledger
        result = result.replace(
            run=None if run.folder is None else str(run.folder),
            calls=Calls(made=ledger.spent.calls, reused=ledger.reused, failed=ledger.failed),
            spent=ledger.spent,
            unfinished=session.unfinished,
            warnings=[*result.warnings, *ledger.warnings()],
        )
        session.finish(result)
    if result.unfinished:
        raise Unfinished(result.unfinished, result)
    return result
