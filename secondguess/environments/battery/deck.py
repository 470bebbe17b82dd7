"""The starting words of `same-word` and the pictures of `text-dixit`. All are model-written."""

import re

_WORDS = (
    "anchor apple autumn bell blanket bread bridge button candle castle cheese clock coin desert doctor drum "
    "engine feather fence forest garden ghost glove hammer harbour honey island jacket kettle kitten ladder "
    "lemon letter market mirror moon mountain needle ocean onion pencil piano pillow rabbit rain river rocket "
    "salt school shadow snow spider storm sugar tiger train umbrella village wheel window"
)
WORDS = _WORDS.split()

PICTURES = {
    "a whale floating above a city": "sea giant, urban sky",
    "a child planting a key in the snow": "young winter gardener",
    "a lighthouse in a desert": "beacon without ships",
    "a fox reading by candlelight": "sly night scholar",
    "a staircase ending in clouds": "steps toward heaven",
    "a king asleep in a bathtub": "royal soapy nap",
    "a train crossing a rainbow": "colourful railway",
    "a violin covered in moss": "forgotten green music",
    "a snail carrying a castle": "slow fortress",
    "a fisherman catching stars": "angling for constellations",
    "a clock melting on a beach": "time drips ashore",
    "a robot watering a rose": "machine loves flower",
    "a bear dancing at a wedding": "furry marriage guest",
    "a door standing in a meadow": "entrance among grass",
    "a pirate knitting a scarf": "woolly buccaneer",
    "a village inside a bottle": "corked little town",
    "an owl delivering letters": "feathered postman",
    "a dragon baking bread": "fiery kitchen monster",
    "a clown crying in the rain": "sad wet circus",
    "a tree growing umbrellas": "parasol orchard",
    "an astronaut herding sheep": "space shepherd",
    "a mouse painting a lion": "tiny artist, fierce model",
    "a witch ironing a map": "sorceress flattens geography",
    "an elephant on a tightrope": "heavy balancing act",
}
"""Each description, with the clue that the scripted player gives for it."""

_SMALL = {"a", "an", "the", "in", "on", "at", "by", "above", "inside"}


def key_words(text: str) -> list[str]:
    """The words of a text in lower case, without the articles and prepositions of the descriptions."""
    return [word for word in re.findall(r"[^\W\d_]+", text.casefold()) if word not in _SMALL]


def shared_words(clue: str, description: str) -> list[str]:
    """The key words of the description that the clue uses, in the singular or with a plural ending."""
    used = key_words(clue)
    return [key for key in key_words(description) if any(_alike(key, word) for word in used)]


def _alike(a: str, b: str) -> bool:
    short, long = sorted((a, b), key=len)
    return long in (short, f"{short}s", f"{short}es")
