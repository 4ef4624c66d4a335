"""The Transformer language model: pre-norm blocks with rotary positions, for any length."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from rnnglm.models.base import Decoder, LinearModel, NeuralModel, Padded
from rnnglm.models.layers import TiedWords, dropout
from rnnglm.settings import TransformerConfig, TransformerTrainingSettings
from rnnglm.vocabulary import Vocabulary

Attend = Callable[[Tensor], Tensor]
"""Queries, keys and values, [tokens, 3, heads, width] -> [tokens, size]"""
_FEED_FORWARD_FACTOR = 2
_LONGEST_WAVE = 1000
# Normalised features have the length √size, which is too long for tied embeddings.
_OUTPUT_SCALE = 0.5


def _rotate(vectors: Tensor, positions: Tensor) -> Tensor:
    """Turns each pair of units by its position (Su et al. 2021): [tokens, 2, heads, width]."""
    pairs = vectors.shape[-1] // 2
    rates = _LONGEST_WAVE ** -(torch.arange(pairs).to(vectors) / pairs)
    angles = positions[:, None, None, None] * rates
    turned = torch.view_as_complex(vectors.unflatten(-1, (pairs, 2))) * (1j * angles).exp()
    return torch.view_as_real(turned).flatten(-2)


class _Block(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.heads, self.rate, size = config.heads, config.layer_dropout, config.size
        self.before_attention, self.before_feeding = nn.LayerNorm(size), nn.LayerNorm(size)
        self.projections = nn.Linear(size, 3 * size)
        self.joined = nn.Linear(size, size)
        self.widen = nn.Linear(size, _FEED_FORWARD_FACTOR * size)
        self.narrow = nn.Linear(_FEED_FORWARD_FACTOR * size, size)

    def forward(self, states: Tensor, positions: Tensor, attend: Attend) -> Tensor:
        """[tokens, size]. Only attention sees which sentence a token is in, so only it pads."""
        drop = partial(dropout, rate=self.rate, training=self.training)
        parts = self.projections(self.before_attention(states)).unflatten(1, (3, self.heads, -1))
        turned, values = parts.split([2, 1], 1)
        mixed = attend(torch.cat([_rotate(turned, positions), values], 1))
        states = states + drop(self.joined(mixed))
        return states + drop(self.narrow(drop(self.widen(self.before_feeding(states)).relu())))


class TransformerModel(NeuralModel, LinearModel):
    name = "transformer"
    config_type = TransformerConfig
    settings_type = TransformerTrainingSettings
    config: TransformerConfig

    def __init__(self, config: TransformerConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        self.words = TiedWords(len(vocabulary) + 1, config.size, config.word_dropout)
        self.blocks = nn.ModuleList(_Block(config) for _ in range(config.layers))
        self.norm = nn.LayerNorm(config.size)
        nn.init.constant_(self.norm.weight, _OUTPUT_SCALE)

    def features(self, tokens: np.ndarray, steps: np.ndarray, attends: Sequence[Attend]) -> Tensor:
        """[tokens] -> [tokens, size], with a way to attend for each block."""
        states = dropout(self.words.embed_all(tokens), self.config.dropout, self.training)
        for block, attend in zip(self.blocks, attends, strict=True):
            states = block(states, self.tensor(steps), attend)
        return dropout(self.norm(states), self.config.dropout, self.training)

    def step_log_probs(self, batch: Sequence[np.ndarray]) -> Tensor:
        padded = Padded(batch)
        cells = self.tensor(padded.examples * padded.longest + padded.steps)

        def attend(parts: Tensor) -> Tensor:
            grid = parts.new_zeros(padded.count * padded.longest, *parts.shape[1:])
            grid = grid.index_copy_(0, cells, parts).unflatten(0, (padded.count, -1))
            queries, keys, values = grid.permute(2, 0, 3, 1, 4)  # Each [batch, head, step, width].
            # Padding comes last, so the causal mask hides it too.
            mixed = nn.functional.scaled_dot_product_attention(
                queries, keys, values, is_causal=True
            )
            return mixed.transpose(1, 2).flatten(2).flatten(0, 1).index_select(0, cells)

        features = self.features(padded.inputs, padded.steps, [attend] * len(self.blocks))
        return self.words.log_probs(features, self.tensor(padded.targets))

    def decoder(self) -> Decoder:
        return _TransformerDecoder(self)


class _TransformerDecoder:
    def __init__(self, model: TransformerModel) -> None:
        self.model, self._steps = model, 0
        self._memory: dict[int, Tensor] = {}
        """Each block's keys and values so far: [rows, 2, head, step, width]."""

    def step(self, tokens: np.ndarray) -> Tensor:
        attends = [partial(self._attend, depth) for depth in range(len(self.model.blocks))]
        features = self.model.features(tokens, np.full(len(tokens), self._steps), attends)
        self._steps += 1
        return self.model.words.logits(features)

    def _attend(self, depth: int, parts: Tensor) -> Tensor:
        queries, seen = parts[:, 0, :, None], parts[:, 1:, :, None]
        self._memory[depth] = seen = (
            torch.cat([self._memory[depth], seen], 3) if self._steps else seen
        )
        return nn.functional.scaled_dot_product_attention(queries, seen[:, 0], seen[:, 1]).flatten(
            1
        )

    def keep(self, rows: np.ndarray) -> None:
        self._memory = {depth: x[self.model.tensor(rows)] for depth, x in self._memory.items()}
