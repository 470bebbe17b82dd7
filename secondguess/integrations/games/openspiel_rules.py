"""Rules and readable views for well-known games of OpenSpiel."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Description:
    """`situation` writes what all see of a state, `secret` what one player alone does, `move` a move's name.

    With `open_moves`, all see each move. With `fixed_moves`, the list of every move is short and fixed.
    """

    rules: str
    situation: Callable[[Any], str] = lambda state: ""
    secret: Callable[[Any, int], str] = lambda state, player: ""
    move: Callable[[str], str] = str
    open_moves: bool = True
    fixed_moves: bool = True


def describe(game: Any, pyspiel: Any) -> Description | None:
    """None for a game that is not described here, or with a parameter that its description would get wrong."""
    kind, given = game.get_type(), game.get_parameters()
    if kind.short_name.startswith("matrix_"):
        return _matrix(pyspiel.load_matrix_game(kind.short_name))
    if kind.short_name not in _GAMES:
        return None
    write, *covered = _GAMES[kind.short_name]
    defaults = pyspiel.load_game(kind.short_name).get_parameters()
    if any(value != defaults.get(key) for key, value in given.items() if key not in covered):
        return None
    return write(*(given[key] for key in covered))


def _last_word(name: str) -> str:
    return name.split()[-1]


def _kuhn_poker(players: int) -> Description:
    cards = ["Jack", "Queen", "King"] if players == 2 else [str(card) for card in range(players + 1)]
    return Description(
        f"Kuhn poker. The deck has {len(cards)} cards, from low to high: {', '.join(cards)}. Each player puts 1 "
        "chip in the pot and is dealt one secret card. Bet puts in 1 more chip, and calls if someone has bet. "
        "Pass checks, and folds if someone has bet. The highest card that has not folded takes the pot. Your "
        "return is the chips that you win or lose.",
        secret=lambda state, player: f"Your card is the {cards[state.history()[player]]}.",
    )


def _leduc_poker() -> Description:
    ranks = ["Jack", "Queen", "King"]

    def situation(state: Any) -> str:
        board = f"The shared card is a {ranks[state.public_card() // 2]}. " if state.round() == 2 else ""
        return f"Betting round {state.round()}. {board}The pot holds {state.pot()} chips."

    return Description(
        "Leduc poker. The deck has two Jacks, two Queens and two Kings, from low to high. Each of two players "
        "puts 1 chip in the pot and is dealt one secret card. After a round of betting, one shared card is "
        "turned up and a second round follows. Call matches the other's stake, or checks. Raise matches it and "
        "adds 2 chips in the first round or 4 in the second, at most twice a round. Fold gives up the pot. A "
        "card that pairs the shared card wins, and otherwise the higher card; equal cards split the pot. Your "
        "return is the chips that you win or lose.",
        situation,
        lambda state, player: f"Your card is a {ranks[state.history()[player] // 2]}.",
    )


def _liars_dice(dice: int, sides: int) -> Description:
    def secret(state: Any, player: int) -> str:
        rolled = sorted(state.history()[player * dice : (player + 1) * dice])
        return f"You rolled: {', '.join(str(face + 1) for face in rolled)}."

    return Description(
        f"Liar's dice. Each of two players secretly rolls {dice} {'die' if dice == 1 else 'dice'} with {sides} "
        f"sides. The bid 2-3 claims that at least two of all the dice show a 3. A {sides} counts as any face. "
        "Each bid must name more dice than the last, or as many of a higher face. Liar challenges the last bid: "
        "the bidder wins if it is true, and otherwise the challenger. The winner gets 1 and the loser -1.",
        secret=secret,
    )


def _first_sealed_auction(players: int, most: int) -> Description:
    return Description(
        f"A sealed-bid auction. Each of {players} players has a secret value for one item, from 1 to {most}, and "
        "makes one secret bid below that value. The highest bidder gets its value minus its bid, and the others "
        "get 0. A tie is settled by lot.",
        secret=lambda state, player: f"Your value is {state.history()[player]}.",
        move=_last_word,
        open_moves=False,
    )


def _board(state: Any) -> str:
    return f"The board:\n{state.observation_string(0).strip()}"


def _tic_tac_toe() -> Description:
    return Description(
        "Tic-tac-toe. Player 1 is x and Player 2 is o. The move x(0,2) marks row 0, column 2, counted from 0 at "
        "the top left. Three marks in a row, column or diagonal win 1, and the loser gets -1. A draw gives 0.",
        _board,
    )


def _connect_four(rows: int, columns: int, line: int) -> Description:
    return Description(
        f"Connect Four, on {rows} rows and {columns} columns. Player 1 is x and Player 2 is o. The move x3 drops "
        f"a piece to the lowest free place of column 3, counted from 0 at the left. {line} pieces in a row, "
        "column or diagonal win 1, and the loser gets -1. A draw gives 0.",
        _board,
    )


def _nim(misere: bool, _piles: str) -> Description:
    def situation(state: Any) -> str:
        sizes = state.observation_string(0).split()[1:]
        return "Left: " + ", ".join(f"{size} in pile {pile}" for pile, size in enumerate(sizes, 1)) + "."

    return Description(
        "Nim. A move takes one or more objects from one pile, and is written as pile:2, take:1. Whoever takes "
        f"the last object {'loses' if misere else 'wins'}. The winner gets 1 and the loser -1.",
        situation,
        move=lambda name: name.rstrip(";"),
        fixed_moves=False,
    )


def _pig(goal: int, horizon: int) -> Description:
    return Description(
        "Pig, for two players. On your turn, roll a six-sided die as often as you dare. A roll of 2 to 6 is added "
        "to your turn total. A 1 loses the turn total and ends your turn. Stop adds the turn total to your score "
        f"and ends your turn. The first to score {goal} gets 1 and the other -1; after {horizon} moves both get 0. "
        "Scores are shown with Player 1's first.",
        lambda state: str(state.observation_string(0).splitlines()[0]),
    )


def _goofspiel(players: int, cards: int) -> Description:
    def situation(state: Any) -> str:
        view = dict(line.partition(":")[::2] for line in state.observation_string(0).splitlines())
        points = ", ".join(f"Player {seat} {n}" for seat, n in enumerate(view["Points"].split(), 1))
        return f"The prize is now worth {view['Current point card'].strip()}. Points: {points}."

    return Description(
        f"Goofspiel. Each of {players} players holds the cards 1 to {cards}. Prizes worth 1 to {cards} points "
        "are turned up one at a time, in random order. For each, every player bids a card, and cannot use it "
        "again. The single highest bid takes the prize, and a tie discards it. Those with the most points share "
        "a return of 1 and the others share -1; if all tie, all get 0.",
        situation,
        move=_last_word,
    )


def _blotto(coins: int, fields: int) -> Description:
    return Description(
        f"Colonel Blotto. Each of two players divides {coins} coins among {fields} fields, once. A move lists the "
        "coins for each field. A field goes to whoever put more on it. The player with more fields gets 1 and the "
        "other -1; a tie gives 0."
    )


def _matrix(game: Any) -> Description:
    cells = [
        f"If Player 1 plays {game.row_action_name(row)} and Player 2 plays {game.col_action_name(column)}, they "
        f"get {game.player_utility(0, row, column):g} and {game.player_utility(1, row, column):g}."
        for row in range(game.num_rows())
        for column in range(game.num_cols())
    ]
    return Description(" ".join(["Two players each make one move.", *cells]))


# Each game's writer, and the parameters that it is given.
_GAMES: dict[str, tuple[Callable[..., Description], *tuple[str, ...]]] = {
    "kuhn_poker": (_kuhn_poker, "players"),
    "leduc_poker": (_leduc_poker,),
    "liars_dice": (_liars_dice, "numdice", "dice_sides"),
    "first_sealed_auction": (_first_sealed_auction, "players", "max_value"),
    "tic_tac_toe": (_tic_tac_toe,),
    "connect_four": (_connect_four, "rows", "columns", "x_in_row"),
    "nim": (_nim, "is_misere", "pile_sizes"),
    "pig": (_pig, "winscore", "horizon"),
    "goofspiel": (_goofspiel, "players", "num_cards"),
    "blotto": (_blotto, "coins", "fields"),
}
