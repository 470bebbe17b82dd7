"""secondguess qre"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from secondguess.cli.output import present
from secondguess.core.errors import InputError
from secondguess.core.results import Result


def qre(
    source: Annotated[
        Path, Argument(metavar="FILE|RUN", help="A game with its choice counts as JSON, or a stored run.")
    ],
    method: Annotated[
        str | None,
        Option(help="fixed-point or empirical. [default: fixed-point for a FILE, empirical for a RUN]"),
    ] = None,
    prior: Annotated[str, Option(metavar="SHAPE,RATE", help="The Gamma prior of λ.")] = "2,1",
    seed: Annotated[int, Option(help="Changes nothing here, as the estimates draw no samples.")] = 0,
    out: Annotated[Path | None, Option(metavar="DIR", help="Keep the result, for show and report.")] = None,
    json: Annotated[bool, Option("--json", help="Print the result as one JSON object.")] = False,
) -> None:
    """Estimate λ, how closely choices follow their expected payoffs."""
    from secondguess.store.sqlite import locate

    result: Result
    if locate(source)[0].is_dir():
        from secondguess.evaluators.sophistication.stored import qre_of_run

        if method not in (None, "empirical"):
            raise InputError("A run is fitted by the empirical method only. Leave out --method.")
        result = qre_of_run(source, _prior(prior))
    else:
        from secondguess.evaluators.qre.report import qre_of_file

        result = qre_of_file(source, method or "fixed-point", _prior(prior))
    present(result if out is None else _kept(result, out), json)


def _prior(text: str) -> tuple[float, float]:
    from secondguess.evaluators.qre.posterior import check_prior

    try:
        shape, rate = map(float, text.split(","))
    except ValueError:
        raise InputError("--prior takes a shape and a rate, as in --prior 2,1.") from None
    check_prior((shape, rate))
    return shape, rate


def _kept(result: Result, folder: Path) -> Result:
    from secondguess.store.sqlite import Store

    result = result.replace(run=str(folder))
    with Store(folder) as store:
        # This result would take the place of the games as the run's latest.
        if any(store.episodes()):
            raise InputError(f"{folder} holds a run's episodes. Choose another folder for --out.")
        store.finish(store.begin(), result)
    return result
