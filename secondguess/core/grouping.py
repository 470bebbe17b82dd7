"""Items gathered by a key, in the order in which the keys first appear."""

from collections.abc import Callable, Hashable, Iterable
from statistics import fmean
from typing import TypeVar

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def group_means(values: Iterable[tuple[K, float | None]]) -> dict[K, float]:
    """Each key's mean, leaving out None. A key with no other value has no mean."""
    groups = grouped(((key, value) for key, value in values if value is not None), lambda pair: pair[0])
    return {key: fmean(value for _, value in pairs) for key, pairs in groups.items()}
