"""Proposes a rule: the gate, then noisy bisection for a piece, its partners and its alternatives."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from secondguess.counterfactual.search.finding import NO_CAUSE, NOT_REPRODUCED, UNREADABLE, Finding
from secondguess.counterfactual.search.probes import Flags, Pieces, Probes, Rule, pieces_of, tally

MOST_CAUSES = 5

# Confirmation would expose a missed alternative, but not a missed partner.
_SURE_OF_PARTNER = 0.99
_SURE_OF_NO_PARTNER = 0.998
_ACCURACY = {0.995: 0.5, 0.9: 0.42, 0.75: 0.06, 0.5: 0.02}
"""The prior over how often a true rule predicts the reply."""
_GATE_PAIRS = 20


async def gate(probes: Probes, lead: int) -> Finding | None:
    """The finding, unless the whole context gives the outcome more often than the request alone.

    It asks both until the whole context is ahead by `lead` outcomes, or it is clear that it will not be.
    """
    everything, nothing = probes.everything, frozenset[int]()
    while True:
        whole, bare = probes.count(everything), probes.count(nothing)
        asked = {kept: len(probes.answers.get(kept, [])) for kept in (everything, nothing)}
        fewest, gap = min(asked.values()), whole.rate - bare.rate
        if gap >= 0.5 and gap * fewest >= lead:
            return None
        level = fewest >= 8 and gap < 0.13 and whole.rate > 0.5
        if level or fewest >= (1 if probes.deterministic else _GATE_PAIRS):
            break
        await probes.ask([kept for kept in asked if asked[kept] == fewest] * max(probes.width // 2, 1))
    if not whole.trials:
        return Finding("inconclusive", UNREADABLE)
    if whole.rate < 0.25:
        return Finding("not-reproduced", NOT_REPRODUCED)
    return None if gap > 0.25 else Finding("no-cause-found", NO_CAUSE)


async def needed_message(probes: Probes, messages: Sequence[int]) -> Pieces | None:
    """The pieces of the message whose removal most surely ends the outcome, the last of them in a tie."""
    members: dict[int, list[int]] = {}
    for piece, message in enumerate(messages):
        members.setdefault(message, []).append(piece)
    # A long conversation is dropped in runs of messages, so that this step has a fixed cost.
    parts = list(members.values())
    step = math.ceil(len(parts) / 12) or 1
    runs = [frozenset[int]().union(*parts[start : start + step]) for start in range(0, len(parts), step)]

    whole = probes.count(probes.everything).rate

    def lead(run: Pieces) -> float:
        """Misses less hits, where the whole context always hits. A miss counts for less where it does not."""
        count = probes.count(probes.everything - run)
        return whole * count.trials - 2 * count.successes

    for _ in range(10):
        if all(lead(run) < 3.5 for run in runs):
            await probes.ask([probes.everything - run for run in runs if lead(run) > -2])
    best = max(runs[::-1], key=lead, default=None)
    return best if best and lead(best) >= (1 if probes.deterministic else 3.5) else None


async def propose(probes: Probes, pool: Pieces, sure: float) -> Rule:
    """A rule over the pieces of `pool`, with all others kept, grown until no step changes it."""
    rule: Rule = ()
    for _ in range(MOST_CAUSES + 2):
        # Together: a piece that a group needs. Then instead: a piece that starts a group of its own.
        for group in (*rule, frozenset[int]()):
            grown = await _bisect(probes, _without(rule, group), group, pool, sure)
            if len(pieces_of(grown)) > len(pieces_of(rule)):
                break
        else:
            break
        earlier, rule = sorted(pieces_of(rule)), grown
        # Place the earlier pieces again, which costs no call where the answers still agree with them.
        for piece in earlier:
            group = next(group for group in rule if piece in group)
            rule = await _bisect(probes, _without(rule, group), group - {piece}, pool, sure)
        # A rule that explains little suggests that the gate opened by luck.
        if pool == probes.everything and not _explains(probes, rule) and await gate(probes, lead=5):
            return ()
        if len(pieces_of(rule)) == MOST_CAUSES:
            break
    return await _prune(probes, rule)


async def _prune(probes: Probes, rule: Rule) -> Rule:
    """Drop the pieces that a short prefix needs and the whole context does not, as when a fact is given twice."""
    pruned = []
    for group in rule:
        context = probes.everything - pieces_of(_without(rule, group))
        for piece in sorted(group):
            lead, enough = 0, 1 if probes.deterministic else 3
            for _ in range(7):
                if len(group) > 1 and 0 <= lead < enough:
                    lead += 1 if await probes.ask([context - {piece}]) == [True] else -1
            if lead == enough:
                group -= {piece}
        pruned.append(group)
    return tuple(sorted(pruned, key=min))


def _without(rule: Rule, group: Pieces) -> Rule:
    return tuple(other for other in rule if other != group)


def _explains(probes: Probes, rule: Rule) -> bool:
    """Whether most answers so far agree with the rule, where it predicts the outcome and where it does not."""
    kept, outcomes = probes.record()
    predicted = _predicts(rule, kept)
    on, off = tally(outcomes[predicted]), tally(outcomes[~predicted])
    return off.trials >= 3 and on.rate - off.rate >= 0.5


def _predicts(rule: Rule, kept: Flags) -> Flags:
    predicted = np.zeros(len(kept), dtype=bool)
    for group in rule:
        predicted |= kept[:, list(group)].all(axis=1)
    return predicted


async def _bisect(probes: Probes, others: Rule, group: Pieces, pool: Pieces, sure: float) -> Rule:
    """The rule of `others` and `group`, with the one piece that the group lacks if it lacks one.

    Each probe holds the group, leaves the other groups out, and keeps the first k of the remaining pieces.
    """
    order = sorted(pool - group - pieces_of(others))
    outside = probes.everything - pool
    held = outside | group
    # Threshold k says that the outcome needs order[k - 1]. "No piece" is threshold 0 for a group that may be
    # complete, and lies past the end for a group that is yet to start.
    none = 0 if group else len(order) + 1
    prior = np.r_[0.0, np.full(len(order), 1 / max(len(order), 1)), 0.0]
    prior[none] = 1 if group or others or not order else 0
    columns = np.array(order, dtype=int)
    sure = max(sure, _SURE_OF_PARTNER) if group else sure
    for rounds_left in range(16 + 4 * len(order).bit_length(), -1, -1):
        posterior = prior * _likelihood(probes, others, group, outside, columns)
        posterior /= posterior.sum()
        best = int(posterior.argmax())
        if posterior[best] >= (_SURE_OF_NO_PARTNER if best == 0 else sure) or not rounds_left:
            break
        below = posterior.cumsum()[:-1]
        sets = []
        for i in range(probes.width):
            nearest = np.abs(below - (i + 1) / (probes.width + 1)).argsort(kind="stable")
            useful = nearest[np.minimum(below, 1 - below)[nearest] > 1e-3][:3]
            prefixes = (held.union(order[:k]) for k in useful)
            if (kept := next((each for each in prefixes if not probes.spent(each)), None)) is not None:
                sets.append(kept)
        if not sets:
            break
        await probes.ask(sets)
    # A piece that never became likely is a guess, and a guess may only start a rule.
    unsettled = posterior[best] < 0.5 and prior[none] > 0
    group = group if best == none or unsettled else group | {order[best - 1]}
    return (*others, group) if group else others


def _likelihood(
    probes: Probes, others: Rule, group: Pieces, outside: Pieces, order: NDArray[np.int_]
) -> NDArray[np.float64]:
    """The likelihood, up to a factor, of each threshold of `_bisect` given the answers that kept all of `outside`.

    The outcome has one unknown rate where the rule predicts it and another elsewhere. Both are integrated out.
    """
    kept, outcomes = probes.record()
    relevant = _predicts((outside,), kept)
    explained = relevant & _predicts(others, kept)
    open_ = relevant & ~explained & _predicts((group,), kept)

    def predicted(among: Flags) -> NDArray[np.int_]:
        rows = kept[open_ & among]
        counts: NDArray[np.int_] = np.concatenate([[len(rows)], rows.sum(axis=0)[order], [0]])
        return counts + np.count_nonzero(explained & among)

    hits, misses = predicted(outcomes), predicted(~outcomes)
    yes, no = np.count_nonzero(relevant & outcomes), np.count_nonzero(relevant & ~outcomes)
    table = _log_marginals(probes.limit, probes.deterministic)
    log = table[hits, misses] + table[no - misses, yes - hits]
    likelihood: NDArray[np.float64] = np.exp(log - log.max())
    return likelihood


@cache
def _log_marginals(most: int, deterministic: bool) -> NDArray[np.float64]:
    """The log of the chance of so many right (row) and wrong (column) predictions, by a prior over their rate."""
    right, wrong = np.ogrid[: most + 1, : most + 1]
    prior = {0.9999: 0.98, 0.8: 0.02} if deterministic else _ACCURACY
    terms = [math.log(weight) + right * math.log(p) + wrong * math.log(1 - p) for p, weight in prior.items()]
    table: NDArray[np.float64] = np.logaddexp.reduce(terms)
    return table
