"""The top-down transition system: its moves, and which of them are legal.

A *move* is what the action softmax chooses: GEN, REDUCE, or NT with a label. A *symbol* is a
move with GEN spelt out as a word: word tokens first, then REDUCE, then each NT.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

GEN, REDUCE, FIRST_NT = 0, 1, 2


class Shape(NamedTuple):
    """What the rules need to know about stacks. Each field is [stacks]."""

    open_count: np.ndarray
    chain: np.ndarray
    """Constituents that would share one span if the innermost closed now; 0 if it is empty."""
    run: np.ndarray
    """Open constituents that start at the same word as the innermost, itself included."""
    debt: np.ndarray
    """Words that the constituents outside that run need, to close within the unary cap."""


@dataclass(frozen=True)
class Transitions:
    word_count: int
    label_count: int
    max_open: int
    max_unary: int

    @property
    def move_count(self) -> int:
        return FIRST_NT + self.label_count

    @property
    def reduce_symbol(self) -> int:
        return self.word_count

    @property
    def symbol_count(self) -> int:
        return self.word_count + 1 + self.label_count

    def moves(self, symbols: np.ndarray) -> np.ndarray:
        return np.maximum(symbols - self.reduce_symbol + REDUCE, GEN)

    def symbols(self, moves: np.ndarray, words: np.ndarray) -> np.ndarray:
        return np.where(moves == GEN, words, moves - REDUCE + self.reduce_symbol)

    def legal(self, shape: Shape) -> np.ndarray:
        """The moves that the model may make: [stacks, moves]."""
        return self._by_move(
            gen=shape.open_count > 0,
            reduce=(shape.chain > 0) & (shape.chain <= self.max_unary),
            nt=shape.open_count < self.max_open,
        )

    def completable(self, shape: Shape, words_left: np.ndarray) -> np.ndarray:
        """The legal moves after which the tree can end with exactly `words_left` more words.

        Spare words always fit somewhere, so only a shortage matters: a run of r open
        constituents needs a further word after every `max_unary` of them that close.
        """
        open_count, chain, run, debt = shape
        after_gen = debt + (run - 1).clip(0) // self.max_unary
        after_nt = np.where(chain == 0, debt + run // self.max_unary, after_gen)
        after_reduce = debt + (chain + run - 2) // self.max_unary
        return self.legal(shape) & self._by_move(
            gen=words_left > after_gen,
            reduce=np.where(open_count == 1, words_left == 0, words_left >= after_reduce),
            nt=words_left > after_nt,
        )

    def _by_move(self, gen: np.ndarray, reduce: np.ndarray, nt: np.ndarray) -> np.ndarray:
        return np.stack([gen, reduce, nt], axis=1).repeat([1, 1, self.label_count], axis=1)
