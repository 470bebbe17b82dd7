"""Each environment at a length that tests can afford."""

from secondguess.environments.catalogue import make_environment

SHORT = {
    "sotopia": "sotopia:turns=3",
    "guess-average": "guess-average:rounds=2",
    "survival-auction": "survival-auction:days=2",
    "grid-world": "grid-world:limit=3",
    "household": "household:limit=3",
    "strategic-claim": "strategic-claim:rounds=2",
    "prisoners-dilemma": "prisoners-dilemma:min_rounds=2,max_rounds=2",
    "same-word": "same-word:rounds=2",
    "text-dixit": "text-dixit:rounds=2",
    "openspiel": "openspiel:game=kuhn_poker",
    "textarena": "textarena:game=KuhnPoker-v0",
}


def short(name):
    return make_environment(SHORT.get(name, name))
