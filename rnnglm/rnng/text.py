"""Sentences and derivations laid end to end, so that many can be indexed at once."""

from collections.abc import Sequence

import numpy as np

from rnnglm.rnng.transitions import GEN, Transitions


class Text:
    """A *place* is before one of the words of a sentence, or at its end."""

    def __init__(self, sentences: Sequence[Sequence[int] | np.ndarray]) -> None:
        self.lengths = np.array([len(words) for words in sentences])
        self.starts = (self.lengths + 1).cumsum() - self.lengths - 1
        # The rest are [places].
        self.sentences = np.arange(len(sentences)).repeat(self.lengths + 1)
        self.words_left = (self.starts + self.lengths)[self.sentences] - np.arange(
            len(self.sentences)
        )
        self.next_words = np.zeros_like(self.sentences)
        self.next_words[self.words_left > 0] = np.concatenate(sentences)


class Walk:
    """Whole derivations as steps: each step's move, derivation, and place in their text."""

    def __init__(self, transitions: Transitions, derivations: Sequence[np.ndarray]) -> None:
        self.moves = transitions.moves(np.concatenate(derivations, dtype=np.int64))
        self.text = Text([each[each < transitions.word_count] for each in derivations])
        self.derivations = np.arange(len(derivations)).repeat([len(each) for each in derivations])
        self.places = (self.moves == GEN).cumsum() - (self.moves == GEN) + self.derivations
