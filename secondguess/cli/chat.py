"""The command that holds a conversation with a player."""

import sys
from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from secondguess.cli.flags import ModelFlags, RunFlags, with_flags
from secondguess.cli.output import say
from secondguess.core.errors import CallFailed, InputError, Unreadable
from secondguess.core.plain import plain
from secondguess.core.values import as_json

if TYPE_CHECKING:
    from secondguess.runtime.streaming import ChatEvent


@with_flags
def chat(
    player: Annotated[
        str, Argument(metavar="PLAYER", help="A strategy, a team, or module:attribute for your own.")
    ],
    models: ModelFlags,
    flags: RunFlags,
    private: Annotated[
        str, Option(metavar="TEXT", help="What only the player knows, such as its goal.")
    ] = "",
    reasoning: Annotated[bool, Option(help="Show the steps and the reasoning, on stderr.")] = True,
) -> None:
    """Talk with an agent or a team. Each line is a message, and Ctrl-D ends the conversation.

    With --json, each event is one JSON object on its own line.
    """
    from secondguess.agents.catalogue import make_players, most_calls
    from secondguess.agents.conversation import Conversation
    from secondguess.core.protocols import TurnTaking
    from secondguess.runtime.budget import models_in
    from secondguess.runtime.run import Run

    (made,) = make_players([player], models.read)
    if models.price:
        models.check_prices(models_in(made))
    if flags.dry_run:
        most = most_calls(made, TurnTaking(2))
        words = f"An answer takes at most {most} calls." if most is not None else "The calls are unknown."
        print(as_json({"most_calls": most}) if flags.json else words)
        return
    folder = flags.folder("chat", player)
    limits = {
        name: getattr(flags, name) for name in ("max_calls", "max_cost", "concurrency", "timeout", "ray")
    }
    # A new conversation must not be given an old one's replies and tool results unasked.
    seed = flags.seed if flags.out else None
    conversation = Conversation(made, private=private, run=Run(folder, **limits), seed=seed)
    person = sys.stdin.isatty()
    while True:
        print("you: " * person, end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            break
        if not line.strip():
            continue
        try:
            _print(conversation.stream(line.strip()), reasoning, flags.json)
        except (Unreadable, CallFailed) as error:
            if not person:
                # The lines that follow were written for a conversation in which this one was answered.
                raise InputError(str(error)) from None
            say(f"{error} The message is left out of the history.")
    say(f"\nThe calls are in {folder}.")


def _print(events: "Iterable[ChatEvent]", reasoning: bool, json: bool) -> None:
    """A pipe gets the answer once it is settled, since what was written there cannot be taken back."""
    live, answer, last = sys.stdout.isatty(), "", ""
    for event in events:
        if not reasoning and event.kind not in ("answer", "retract"):
            continue
        if json:
            print(as_json(asdict(event)), flush=True)
            continue
        if event.kind != last and (last == "reasoning" or (live and last == "answer")):
            print(file=sys.stderr)
        last = event.kind
        if event.kind == "answer":
            answer += event.text
            print(plain(event.text) * live, end="", flush=True)
        elif event.kind == "retract":
            answer = ""
            print("[that was not the answer]\n" * live, end="", file=sys.stderr)
        elif event.kind == "reasoning":
            print(plain(event.text), end="", file=sys.stderr, flush=True)
        else:
            say(f"[{event.author}: {'calls ' * (event.kind == 'tool')}{event.text}]")
    if not json:
        print("" if live else plain(answer), flush=True)
