"""RIBES (Isozaki et al. 2010), as NTT's scorer defines it: word order against a reference."""

import math
from collections.abc import Sequence

import numpy as np


def sentence_ribes(hypothesis: Sequence[str], reference: Sequence[str]) -> float:
    """From 0 to 1."""
    positions = np.array(_aligned(hypothesis, reference))
    count = len(positions)
    if count < 2 and not count == len(reference) == 1:
        return 0.0
    ascending = np.triu(positions[:, None] < positions).sum()
    order = ascending / math.comb(count, 2) if count > 1 else 1
    brevity = min(1, math.exp(1 - len(reference) / len(hypothesis)))
    return float(order * (count / len(hypothesis)) ** 0.25 * brevity**0.1)


def _aligned(hypothesis: Sequence[str], reference: Sequence[str]) -> list[int]:
    """The reference position of each word that some n-gram pins down in both sentences: the
    shortest that ends or else begins at it, and occurs exactly once in each."""
    (ending, ends), (beginning, starts) = (
        _shortest_unique(hypothesis[::step], reference[::step]) for step in (1, -1)
    )
    beginning, starts = beginning[::-1], len(reference) - 1 - starts[::-1]
    positions = np.where(ending <= beginning, ends, starts)
    return positions[np.isfinite(np.minimum(ending, beginning))].tolist()


def _shortest_unique(
    hypothesis: Sequence[str], reference: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """For each word, the length of the shortest such n-gram that ends there, or infinity, and
    where it ends in the reference. Time is quadratic, however repetitive the words."""
    _, words = np.unique(np.array([*hypothesis, "", *reference], object), return_inverse=True)
    size = len(hypothesis)
    # How many words match, going back from each of the hypothesis's and each of `words`.
    runs = np.zeros((size + 1, len(words) + 1), np.int32)
    for index in range(size):
        runs[index + 1, 1:] = (runs[index, :-1] + 1) * (words == words[index])
    runs = runs[1:, 1:]
    np.fill_diagonal(runs, 0)
    ends = runs[:, size + 1 :].argmax(1)
    longest = runs[np.arange(size), size + 1 + ends]
    runs[np.arange(size), size + 1 + ends] = 0
    needed = runs.max(1, initial=0) + 1
    return np.where(needed <= longest, needed, np.inf), ends
