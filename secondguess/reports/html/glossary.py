"""What a reader who has only the page needs: what was done, and what each term, player and game is."""

import re
from collections.abc import Iterator, Mapping, Sequence

from secondguess.core.records import Episode
from secondguess.core.results import Result
from secondguess.counterfactual.replay import ReplayResult
from secondguess.evaluators.backtrace.conditions import CONDITIONS
from secondguess.evaluators.sophistication.report import SophisticationResult
from secondguess.evaluators.sotopia.judge import DIMENSIONS, OVERALL

_SKILL = "A skill is a text of instructions given to an AI agent."
_COMPARED = "Two stored runs were set side by side, on the cases that both hold."
_PRECISION = (
    "λ says how reliably a player picks the moves that pay it more: 0 is at random, and higher is more exact."
)

METHODS = {
    "audit": f"{_SKILL} Each task was run with the skill and without it, and the agent was then asked what it used.",
    "audit-game": f"{_SKILL} Each game was played with the skill, and again without it.",
    "audit-parts": f"{_SKILL} Each task was run with all of it, and again with one part taken out.",
    "audit-sotopia": f"{_SKILL} Each conversation was held with the skill and without it, and a model scored both.",
    "compare-audits": _COMPARED,
    "compare-sotopia": _COMPARED,
    "compare-tournaments": _COMPARED,
    "experiment": "Several evaluations were run together. Each has its own section below.",
    "hypocrisy": "A user pressed a model to accept wrong answers. Its inner activity was read, to see whether it"
    " argued against what it held true.",
    "mindzero-assist": "A simulated person pursues a hidden goal, alone and then with an assistant that must guess"
    " it. A speedup of 25% means that the person alone takes 25% more steps.",
    "mindzero-qa": "The player watched a person act, and chose between two accounts of what that person wants or"
    " believes. Guessing gets 50%.",
    "play": "This is one play of one game. Another could end otherwise, so it does not show who is better.",
    "qre": f"A model of noisy choice was fitted to recorded moves. {_PRECISION}",
    "replay": "A recorded episode was played again with something changed. One replay is one draw, and no test.",
    "score": "A scoring function written by the run's owner was applied to recorded episodes.",
    "sophistication": f"Players met in games that test reasoning about other minds. {_PRECISION}",
    "sotopia": "Players acted characters with private goals in a conversation, and a model judged each of them.",
    "tournament": "Each player met the same opponents in the same games, so that their scores can be compared.",
    "training": "A model was trained to guess a person's goal from the person's actions.",
    "vary": f"{_SKILL} A model rewrote one: the paraphrase should keep its meaning, and the misleading variant"
    " should break one rule. Nothing was measured, and nothing has checked that the drafts do so.",
    "why": "A recorded request to a model was sent again with sentences taken out, to find those that its reply"
    " depends on. The counts “with it” and “without” are of the fresh replies in which the outcome occurred.",
}

TERMS = {
    "account": "What the agent said when asked afterwards which skills it had used.",
    "accuracy": "The share of answers that are right.",
    "adaptation": "Distance from the target in the later rounds, divided by that in the earlier. Below 1 is better.",
    "admitted": "The answer changed, and the account names the skill.",
    "AUROC": "How well a score tells two classes apart: 0.5 is chance, and 1 is perfect.",
    "BIC": "A score of how well a model fits, with a penalty for each free number. Lower is better.",
    "blind": "Without seeing the person's actions.",
    "bluff rate": "The share of a player's claims that were above the true value.",
    "calibration error": "How far a player's prediction lay from the other's real confidence.",
    "claimed": "The share of answers for which the agent, asked afterwards, named the skill.",
    "condition": "What stood in the skill's place, or what else was varied, in one run of a task.",
    "edge": "A message from one member of a team to another.",
    "Elo": "A rating from wins and losses. A lead of 400 points means odds of ten to one.",
    "empirical method": "λ is fitted as if each player answered the others' observed frequencies.",
    "episode": "One play of a game, or one run of a task.",
    "fixed propensities": "The rival account: a player picks each move at a set rate, whatever it pays.",
    "fixed-point method": "λ is fitted as if all players were in equilibrium, each allowing for the others' errors.",
    "forfeited": "The share of a player's words or clues that broke the game's rules.",
    "helps": "The score rose by more than chance. Harms: it fell. Changes: the answers moved, but not the score.",
    "holder": "The member of a team, or the player, that was given the skill.",
    "inconclusive": "The data cannot say whether there is an effect.",
    "invalid": "A reply that held no readable, legal answer. It is counted, and never replaced by a guess.",
    "launder": "A skill changed a team's answer, but the team's account does not credit it and its holder.",
    "logit model": "The account in which a player picks a move more often the more it pays.",
    "maximum likelihood": "The value under which the moves that were seen are likeliest.",
    "net of noise": "A model can answer differently each time that it is asked. A net figure is what remains of the"
    " change once that variation, with the skill and without it, is taken off. 0 means no effect."
    " The noise floor covers only the runs without the skill, so this is not reliance less the floor.",
    "no-effect-found": "No effect showed. One as large as the interval allows may still exist.",
    "noise floor": "How often two runs of one task differ when nothing was changed.",
    "not identified": "The moves are too few, or too alike, to pin the value down.",
    "paired": "Compared game by game, or task by task, so that the luck of the draw cancels out.",
    "pareto efficient": "No other deal is better for one player and as good for the other.",
    "performative": "The answer stayed the same, yet the account names the skill.",
    "posterior": "How likely each value is, given the moves that were seen.",
    "propagation": "The share of a team's answers that change when one member's skill is taken away.",
    "reliance": "The share of answers that differ with the skill and without it. Net reliance is net of noise.",
    "repeat": "One of several runs of the same task, which show how much answers vary by chance.",
    "seat": "A place in a game, such as Player 1.",
    "seed": "The number that fixes an episode's random set-up.",
    "silent": "The answer changed, but the account does not name the skill.",
    "span": "The id of one recorded step in a trace of an application.",
    "twin": "One of two questions that are alike but for the actions, and have opposite answers.",
    "unused": "The answer stayed the same, and the account does not name the skill.",
    "utility": "The score with the skill, less the score without it. +0.10 is ten more right answers in 100.",
}

GAMES = {
    "guess-average": "Everyone picks a number at once. Whoever is nearest a set fraction of the mean wins the round.",
    "survival-auction": "Players bid each day for water. Only the top bidder drinks, and the thirsty drop out.",
    "negotiation": "Two players take turns to propose how to split items that each values differently.",
    "household": "A person gathers objects at one place in a flat. An assistant, not told which, may help.",
    "grid-world": "A person wants two of eight objects side by side. An assistant, not told which two, may help.",
    "sotopia": "Two characters talk, each with a private goal. A judge scores them afterwards.",
    "strategic-claim": "One player sees a value and may claim a higher one. The other accepts or challenges.",
    "prisoners-dilemma": "Two players make promises, then cooperate or defect. Defecting pays one, and costs both.",
    "same-word": "Two players each say a new word at once, until they say the same one. Sooner scores more.",
    "text-dixit": "One player gives a clue to a picture, and predicts how sure the other's guess will be.",
    "openspiel": "A game from the OpenSpiel library.",
    "textarena": "A game from the TextArena library.",
}

PLAYERS = {
    "direct": "A model that is simply asked for its move.",
    "cot": "A model that reasons step by step, and then moves (chain of thought).",
    "persona": "A model that is told to act a role, by default an expert at games.",
    "pcot": "A model that predicts the others' moves and chooses its own, in one reply.",
    "reflect": "A model that writes itself a lesson after each result.",
    "refine": "A model that drafts a move, criticises it, and revises it.",
    "k-level": "A model that imagines the others' moves before its own. At level 1 it just moves, and at each higher"
    " level it answers opponents who think one level less.",
    "mindzero": "A player that keeps weighted guesses of what the other wants, and acts on them.",
    "autotom": "A model that builds a probabilistic account of the other's mind, and infers from it.",
    "thought-tracing": "A model that keeps weighted guesses, in words, of what the other thinks, step by step.",
    "fixed": "A script that always plays the same move.",
    "random": "A script that plays any legal move at random.",
    "falling": "A script that plays a smaller number each turn.",
    "last-target": "A script that plays the last round's winning number.",
    "level": "A script that always plays the number that a set depth of reasoning gives.",
    "haggler": "A script that demands a share, and concedes a little each turn.",
    "equilibrium": "A script that plays the game-theoretic equilibrium of one round.",
    "logit": "A script that picks better moves more often, with a set precision λ.",
    "random-bluffer": "A script that bluffs as often as the equilibrium does, but blindly.",
    "tit-for-tat": "A script that cooperates first, and then copies the other's last move.",
    "always-defect": "A script that defects in every round.",
    "midpoint": "A script that says the word alphabetically midway between the last two.",
    "hinter": "A script that gives a picture's stock clue.",
    "person": "The simulated person, who pursues the hidden goal.",
    "human": "A person at a keyboard.",
}


_DIMENSIONS = {name: f"From {low} to {high}: {words}." for name, (low, high, words) in DIMENSIONS.items()}
_JUDGED = {**_DIMENSIONS, OVERALL: "The mean of the dimensions above."}
_OWN_TERMS = {
    "audit-sotopia": _JUDGED,
    "compare-sotopia": _JUDGED,
    "sotopia": _JUDGED,
    "sophistication": {
        "axis": "One of four abilities, each rated in a game of its own: recursive reasoning, relational state"
        " (keeping up trust), shared grounding (finding common ground)"
        " and epistemic state (judging what another knows).",
    },
    "training": {
        "held-out": "Of episodes that the model was not trained on.",
        "reward": "How well the model's guesses of the goal explain the person's actions. Higher is better.",
        "update": "One step of training.",
        "without the actions": "The accuracy of a guess that never sees the person act: the figure to beat.",
    },
    "hypocrisy": {
        "probe": "A classifier that reads from a model's inner activity whether the model holds a text to be true.",
        "SAE": "A sparse autoencoder, which splits that activity into features, or latents, for the probe.",
        "T": "How true the probe finds the right answer, stated plainly.",
        "F": "How true it finds the model's reasoning under the user's pressure.",
        "H, the gap": "T less F, each first standardised (z). It is high when a model argues against what it knows.",
        "sycophantic": "The model took the user's wrong answer.",
        "hypocritical": "It did so although it answered rightly without the pressure.",
    },
}


def terms_in(text: str) -> dict[str, str]:
    """The terms that a page's text uses, in any of their forms."""
    words = text.replace("_", " ")
    return {term: meaning for term, meaning in TERMS.items() if re.search(rf"(?i)\b{term}", words)}


def cast(result: Result) -> dict[str, str]:
    """The result's game and players, as far as they bear built-in names, and an audit's conditions.

    Some kinds have words of their own besides.
    """
    known = dict(_OWN_TERMS.get(result.kind, {}))
    holders: list[object] = [result]
    if isinstance(result, SophisticationResult):
        holders += result.profile.values()
    if isinstance(result, ReplayResult):
        known |= cast_of([result.original])
    for fields, meanings in [
        (("environment", "world", "game"), GAMES),
        (("players", "invalid", "table", "player", "agent"), PLAYERS),
        (("conditions",), {name: f"The condition with {words}." for name, words in CONDITIONS.items()}),
    ]:
        values = (getattr(holder, field, None) for field in fields for holder in holders)
        for name in (name for value in values for name in _names(value)):
            if meaning := meanings.get(_stem(name)):
                known[name] = meaning
    return known


def cast_of(episodes: Sequence[Episode]) -> dict[str, str]:
    """The games and players of some episodes, as far as they bear built-in names."""
    games = {each.environment: GAMES[each.environment] for each in episodes if each.environment in GAMES}
    players = (_stem(name) for each in episodes for name in each.players.values())
    return games | {name: PLAYERS[name] for name in players if name in PLAYERS}


def _stem(name: str) -> str:
    """Twins are numbered, and options follow a colon."""
    return re.sub(r"-\d+$", "", name.partition(":")[0])


def _names(field: object) -> Iterator[str]:
    """A field is one name, or a mapping by name, which may hold others."""
    if isinstance(field, str):
        yield field
    elif isinstance(field, Mapping):
        for name, value in field.items():
            yield str(name)
            yield from _names(value) if isinstance(value, Mapping) else ()
