"""The LSTM language model."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rnnglm.models.base import Decoder, LinearModel, NeuralModel, Padded
from rnnglm.models.layers import TiedWords, dropout, lstm_layers, recurrent_weight
from rnnglm.settings import ModelConfig
from rnnglm.vocabulary import Vocabulary


class LstmModel(NeuralModel, LinearModel):
    """Reads each sentence from a fresh state."""

    name = "lstm"
    config: ModelConfig

    def __init__(self, config: ModelConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        self.words = TiedWords(len(vocabulary) + 1, config.size, config.word_dropout)
        self.layers = lstm_layers(config.size, config.layers)

    def step_log_probs(self, batch: Sequence[np.ndarray]) -> Tensor:
        config, padded = self.config, Padded(batch)
        inputs = np.full((padded.longest, padded.count), self.boundary)
        inputs[padded.steps, padded.examples] = padded.inputs
        states = self.words.embed_all(inputs)  # [step, batch, size]
        for depth, layer in enumerate(self.layers):
            states = dropout(
                states, config.layer_dropout if depth else config.dropout, self.training
            )
            recurrent = recurrent_weight(layer, config.weight_dropout)
            states, _ = torch.func.functional_call(layer, {"weight_hh_l0": recurrent}, states)
        cells = self.tensor(padded.steps * padded.count + padded.examples)
        features = dropout(
            states.flatten(0, 1).index_select(0, cells), config.dropout, self.training
        )
        return self.words.log_probs(features, self.tensor(padded.targets))

    def decoder(self) -> Decoder:
        return _LstmDecoder(self)


class _LstmDecoder:
    def __init__(self, model: LstmModel) -> None:
        self.model = model
        self._memory: dict[int, tuple[Tensor, Tensor]] = {}

    def step(self, tokens: np.ndarray) -> Tensor:
        states = self.model.words.embed(self.model.tensor(tokens))[None]
        for depth, layer in enumerate(self.model.layers):
            states, self._memory[depth] = layer(states, self._memory.get(depth))
        return self.model.words.logits(states[0])

    def keep(self, rows: np.ndarray) -> None:
        kept = self.model.tensor(rows)
        self._memory = {depth: (h[:, kept], c[:, kept]) for depth, (h, c) in self._memory.items()}
