"""secondguess show"""

from itertools import islice
from typing import Annotated

from typer import Option

from secondguess.cli.output import present, say
from secondguess.cli.stored import RunFolder
from secondguess.core.errors import InputError, shorten


def show(
    run: RunFolder,
    episode: Annotated[
        str | None,
        Option(
            metavar="ID|LABELS",
            help="Draw one episode: the start of its id, or task=violin,condition=correct.",
        ),
    ] = None,
    content: Annotated[bool, Option("--content", help="Put the prompts in the episode's tree too.")] = False,
    json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Print a run's result again, or one episode as a tree."""
    from secondguess.core.spec import parse
    from secondguess.evaluators.stored import load_result
    from secondguess.reports.tree import print_episode
    from secondguess.store.sqlite import Store

    if episode is None:
        result = load_result(run)
        present(result, json)
        with Store(run, write=False) as store:
            names = {name: command == store.command for name, command in store.names().items()}
        if len(names) > 1:
            shown, others = ([name for name in names if names[name] is wanted] for wanted in (True, False))
            say(f"This is {shown[0]}. Other results, each read as {store.folder}@NAME: {', '.join(others)}.")
        if result.kind != "play" or json:
            return
        print()
    prefix, labels = ("", parse(f"episode:{episode}")[1]) if "=" in (episode or "") else (episode or "", {})
    with Store(run, write=False) as store:
        matching = (each for each in store.episodes(prefix) if labels.items() <= each[0].labels.items())
        found = list(islice(matching, 2))
        if not found:
            hints = [f" One is {each.id}, labelled {each.labels}." for each, _ in islice(store.episodes(), 1)]
            raise InputError(f"No episode of {run} matches {shorten(episode or '')!r}.{''.join(hints)}")
        if json:
            print(found[0][0].model_dump_json(indent=2))
        else:
            print_episode(*found[0], store.call, content)
    if len(found) > 1:
        say("Other episodes match too. Give more labels, or more of the id.")
