"""The network behind the guided proposal: it corrects an RNNG's moves by the words to come."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rnnglm.rnng.engine import Engine
from rnnglm.rnng.model import Rnng
from rnnglm.rnng.transitions import GEN

_MAX_COUNTED = 40
_LOG_PROB_FLOOR = -12.0


class Observation(NamedTuple):
    """What the guide sees of an RNNG. The first axis of each field is states."""

    features: Tensor
    move_log_probs: Tensor
    word_logit: Tensor
    """How well the next word fits the state, short of the softmax's costly normaliser."""
    open_count: Tensor
    words_left: Tensor
    blocked: Tensor
    """Moves after which the tree could not end at the last word."""

    def select(self, rows: Tensor) -> "Observation":
        return Observation(*(field.index_select(0, rows) for field in self))


def observe(
    engine: Engine, states: np.ndarray, next_words: np.ndarray, words_left: np.ndarray
) -> Observation:
    model, shape = engine.model, engine.forest.shape(states)
    features = model.features(engine, states)
    upcoming = model.words.weight.index_select(0, model.tensor(next_words))
    return Observation(
        features,
        model.move_log_probs(features, model.transitions.legal(shape)),
        upcoming.mul_(features).sum(1, keepdim=True) * model.tensor(words_left > 0)[:, None],
        model.tensor(shape.open_count.clip(max=_MAX_COUNTED)),
        model.tensor(words_left.clip(max=_MAX_COUNTED)),
        model.tensor(~model.transitions.completable(shape, words_left)),
    )


class Text:
    """Sentences end to end. A *place* is before one of their words, or at one's end."""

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
    """Whole derivations as steps, end to end: each step's move, and its place in their text."""

    def __init__(self, model: Rnng, derivations: Sequence[np.ndarray]) -> None:
        self.moves = model.transitions.moves(np.concatenate(derivations, dtype=np.int64))
        self.text = Text([each[each < model.transitions.word_count] for each in derivations])
        self.derivations = np.arange(len(derivations)).repeat([len(each) for each in derivations])
        self.places = (self.moves == GEN).cumsum() - (self.moves == GEN) + self.derivations

    def observe(self, engine: Engine, states: np.ndarray) -> Observation:
        text, places = self.text, self.places
        return observe(engine, states, text.next_words[places], text.words_left[places])


class Guide(nn.Module):
    """Gives q(move | state, words to come). Untrained, it leaves the RNNG's moves almost alone."""

    def __init__(self, size: int, moves: int, hidden: int) -> None:
        super().__init__()
        self.shape = {"size": size, "moves": moves, "hidden": hidden}
        self.reader = nn.LSTM(size, 2 * hidden)
        self.from_words = nn.Linear(2 * hidden, 2 * hidden)
        self.from_state = nn.Linear(size + moves + 1, 2 * hidden)
        self.open_count = nn.Embedding(_MAX_COUNTED + 1, hidden)
        self.words_left = nn.Embedding(_MAX_COUNTED + 1, hidden)
        self.norm = nn.LayerNorm(hidden)
        self.mix = nn.Linear(2 * hidden, hidden)
        self.correction = nn.Linear(hidden, moves)
        self.word_logit_weight = nn.Parameter(torch.tensor([0.5]))
        for layer in (self.open_count, self.words_left, self.correction):
            nn.init.zeros_(layer.weight)

    def read_ahead(self, model: Rnng, text: Text) -> Tensor:
        """Sums up the words after each place, right to left: [places, 2 hidden]."""
        with torch.no_grad():
            vectors = model.words.weight.index_select(0, model.tensor(text.next_words))
            vectors = _standardise(vectors) * model.tensor(text.words_left > 0)[:, None]
            count = len(text.lengths)
            cells = model.tensor(text.words_left * count + text.sentences)
            padded = vectors.new_zeros((text.lengths.max() + 1) * count, vectors.shape[1])
            padded[cells] = vectors
        states, _ = self.reader(padded.unflatten(0, (-1, count)))  # [words left, sentence, size]
        return self.from_words(states.flatten(0, 1).index_select(0, cells))

    def forward(self, seen: Observation, ahead: Tensor) -> Tensor:
        """The logits of q: [states, moves]. `ahead` has each state's row of `read_ahead`."""
        # Each input is brought to about unit scale.
        moves = seen.move_log_probs.clamp(min=_LOG_PROB_FLOOR) / 4 + 1.5
        state = self.from_state(
            torch.cat([_standardise(seen.features), moves, seen.word_logit / 2], 1)
        )
        (state_term, state_factor), (words_term, words_factor) = (
            state.chunk(2, 1),
            ahead.chunk(2, 1),
        )
        counts = self.open_count(seen.open_count) + self.words_left(seen.words_left)
        summed = self.norm(state_term + words_term + counts).relu()
        # Whether words suit a state is a matter of agreement, which products express directly.
        hidden = summed + self.mix(torch.cat([summed, state_factor * words_factor], 1)).relu()
        logits = seen.move_log_probs + self.correction(hidden)
        logits[:, GEN] += self.word_logit_weight * seen.word_logit[:, 0]
        return logits.masked_fill(seen.blocked, -torch.inf)

    def follow(self, model: Rnng, walk: Walk, seen: Observation) -> Tensor:
        """log q of each step of a walk: [steps]."""
        ahead = self.read_ahead(model, walk.text).index_select(0, model.tensor(walk.places))
        return self(seen, ahead).log_softmax(1).gather(1, model.tensor(walk.moves)[:, None])[:, 0]


def _standardise(vectors: Tensor) -> Tensor:
    return nn.functional.layer_norm(vectors, vectors.shape[1:])
