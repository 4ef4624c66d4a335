"""The LSTM language model."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from rnnglm.models.base import LanguageModel
from rnnglm.models.layers import TiedWords, choose, dropout, lstm_layers, recurrent_weight
from rnnglm.settings import ModelConfig
from rnnglm.vocabulary import Vocabulary
from treebanks import Sentence


class LstmModel(LanguageModel):
    """Reads each sentence from a fresh state and predicts its words and then its end."""

    name = "lstm"

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        self.boundary = len(vocabulary)
        self.words = TiedWords(len(vocabulary) + 1, config.size, config.word_dropout)
        self.layers = lstm_layers(config.size, config.layers)

    def encode(self, sentence: Sentence) -> np.ndarray:
        return np.array([*self.vocabulary.encode(sentence.words), self.boundary], dtype=np.int32)

    def step_log_probs(self, batch: Sequence[np.ndarray]) -> Tensor:
        config = self.config
        lengths = np.array([len(example) for example in batch])
        examples, steps = np.nonzero(np.arange(lengths.max()) < lengths[:, None])
        targets = np.concatenate(batch, dtype=np.int64)
        # Each sentence ends in the boundary, so a shift also puts it before each sentence.
        inputs = np.full((lengths.max(), len(batch)), self.boundary)
        inputs[steps, examples] = np.roll(targets, 1)
        distinct, rows = np.unique(inputs, return_inverse=True)

        embedded = self.words.embed(self.tensor(distinct))
        states = nn.functional.embedding(self.tensor(rows), embedded)  # [step, batch, size]
        for depth, layer in enumerate(self.layers):
            states = dropout(
                states, config.layer_dropout if depth else config.dropout, self.training
            )
            recurrent = recurrent_weight(layer, config.weight_dropout)
            states, _ = torch.func.functional_call(layer, {"weight_hh_l0": recurrent}, states)
        features = states.flatten(0, 1).index_select(0, self.tensor(steps * len(batch) + examples))
        features = dropout(features, config.dropout, self.training)
        return self.words.log_probs(features, self.tensor(targets))

    @torch.no_grad()
    def draw(
        self, prefix: list[int], count: int, max_words: int, rng: np.random.Generator
    ) -> list[np.ndarray]:
        """The words of those of `count` continuations that end within `max_words`."""
        drawn = inputs = np.tile([self.boundary, *prefix], (count, 1))
        memory: list[tuple[Tensor, Tensor] | None] = [None] * len(self.layers)
        while drawn.shape[1] <= max_words + 1 and (drawn[:, 1:] != self.boundary).all(1).any():
            states = self.words.embed(self.tensor(inputs.T.ravel())).unflatten(0, (-1, count))
            for depth, layer in enumerate(self.layers):
                states, memory[depth] = layer(states, memory[depth])
            inputs = choose(self.words.logits(states[-1]), rng)[:, None]
            drawn = np.concatenate([drawn, inputs], axis=1)
        ends = [np.flatnonzero(row == self.boundary) for row in drawn]
        return [row[1 : own[1]] for row, own in zip(drawn, ends, strict=True) if len(own) > 1]
