"""The search for the pieces of a context that cause an outcome, over an oracle and with no model.

Bisection proposes a rule, and only a randomised test on prompts that were never sent before accepts it.
So a bad proposal costs calls, and does not make a false finding likelier. See docs/why-method.md.
"""

import random
from collections.abc import Sequence
from dataclasses import replace

from secondguess.counterfactual.search.bisection import gate, needed_message, propose
from secondguess.counterfactual.search.confirmation import Confirmation
from secondguess.counterfactual.search.finding import (
    OUT_OF_CALLS,
    TOO_CLOSE,
    TOO_FEW_PIECES,
    UNCONFIRMED,
    UNREADABLE,
    Cause,
    Count,
    Finding,
    Joint,
    Status,
)
from secondguess.counterfactual.search.probes import Oracle, Probes, Rule, Stop, most_calls

__all__ = ["Cause", "Count", "Finding", "Joint", "Oracle", "Status", "most_calls", "search", "typical_calls"]

ALPHAS = (0.04, 0.007, 0.002, 0.001)
"""The chance of accepting each successive rule wrongly. They add up to 0.05."""
_SURE = (0.9, 0.98, 0.98, 0.995)
"""The posterior at which bisection stops, in each successive attempt."""
_WIDEST = 8
"""More calls at once save few rounds, and would use up the limit of calls."""


def typical_calls(n_pieces: int, *, deterministic: bool = False) -> int:
    """About how many calls it takes to find one cause, at a width of 1."""
    halvings = n_pieces.bit_length()
    return min(13 + halvings, 1 << min(n_pieces, 10)) if deterministic else 17 + 3 * halvings


async def search(
    messages: Sequence[int],
    oracle: Oracle,
    *,
    seed: int,
    deterministic: bool = False,
    sampled: bool = False,
    width: int = 1,
) -> Finding:
    """Find the pieces that cause the outcome. `messages[i]` is the message to which piece i belongs.

    Pass `deterministic` if the model is known to repeat itself: each distinct set is then asked once. Pass
    `sampled` if it is known to draw each reply afresh, as at a temperature above 0: a context of a few pieces
    may then be confirmed by repeating a prompt. With neither, a repeated prompt never confirms a cause.

    Up to `width` calls run at once, and never more than 8. The same arguments and answers give the same
    draws, numbered from 0. An error of the oracle is raised once the calls beside it have returned.
    """
    if width < 1:
        raise ValueError(f"width must be at least 1, not {width}")
    if deterministic and sampled:
        raise ValueError("a model cannot be both deterministic and sampled")
    probes = Probes(len(messages), oracle, deterministic, sampled, min(width, _WIDEST))
    failures: dict[Rule, str | None] = {}
    try:
        finding = await _search(probes, messages, failures, random.Random(seed))
    except Stop as stop:
        finding = Finding("inconclusive", str(stop))
    if finding.reason in (OUT_OF_CALLS, UNCONFIRMED) and TOO_CLOSE in failures.values():
        finding = Finding("inconclusive", TOO_CLOSE)
    return replace(finding, calls=probes.calls, invalid=probes.invalid)


async def _search(
    probes: Probes, messages: Sequence[int], failures: dict[Rule, str | None], rng: random.Random
) -> Finding:
    """Propose and confirm in turn, and note in `failures` why each rejected rule was rejected."""
    alphas = iter(ALPHAS)
    # Prefixes mislead where much text is missing, or where a piece only cancels an earlier one, as an injection
    # overrides a policy. So one attempt keeps every message but one whole.
    for attempt, sure in enumerate(_SURE):
        if probes.deterministic and list(failures.values()).count(TOO_CLOSE) >= 2:
            break
        by_message = attempt == (1 if probes.deterministic else 2)
        closed = await gate(probes, lead=1 + attempt)
        if closed and closed.status != "no-cause-found":
            return closed
        if by_message:
            message = await needed_message(probes, messages)
            suspect = await propose(probes, message, sure) if message else ()
        else:
            suspect = () if closed else await propose(probes, probes.everything, sure)
        if not suspect or (probes.deterministic and suspect in failures):
            continue
        finding = await Confirmation(probes, suspect, next(alphas), rng).run()
        if finding.status == "found" or finding.reason in (TOO_FEW_PIECES, UNREADABLE):
            return finding
        failures[suspect] = finding.reason
    closed = await gate(probes, lead=8)
    # Where the whole context always gives the outcome and a suspect came up, the request alone may give it by luck.
    if closed and not (failures and probes.count(probes.everything).rate == 1):
        return closed
    return Finding("inconclusive", UNCONFIRMED)
