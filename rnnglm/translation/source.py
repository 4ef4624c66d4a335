"""What makes a language model a translation model: an encoder, and attention over its states."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from rnnglm.models.attention import FeedForward, SelfAttention, output_norm, within_sentences
from rnnglm.models.layers import TiedWords, both_ways, dropout
from rnnglm.settings import NetworkConfig, TransformerConfig
from rnnglm.vocabulary import Vocabulary

MAX_SOURCE_TOKENS = 4000
Sources = Sequence[np.ndarray] | None
"""Each example's encoded source; None for a language model."""
_RECURRENT_HEADS = 4


@dataclass(frozen=True, eq=False)
class Memory:
    """Encoded sources, and which of them each row of a decoder reads."""

    hops: list[Tensor]
    """For each hop of attention, its keys and values: [sources, 2, heads, tokens, width]."""
    is_token: Tensor
    """[sources, 1, 1, tokens]"""
    owners: np.ndarray
    """[rows]"""

    def select(self, rows: np.ndarray) -> "Memory":
        return replace(self, owners=self.owners[rows])

    @cached_property
    def _tiles(self) -> tuple[Tensor, Tensor, int]:
        """Rows are dealt into tiles of one source each, so that however unevenly they are spread,
        attention is one product. Gives each row's cell, each tile's source and the size."""
        sources, groups, counts = np.unique(self.owners, return_inverse=True, return_counts=True)
        size = int(min(counts.max(), 2 * counts.mean()))
        tiles = -(-counts // size)
        ranks = groups.argsort(kind="stable").argsort()
        cells = ranks + (size * (tiles.cumsum() - tiles) - counts.cumsum() + counts)[groups]
        device = self.is_token.device
        return (
            torch.from_numpy(cells).to(device),
            torch.from_numpy(sources.repeat(tiles)).to(device),
            size,
        )

    def attend(self, hop: int, queries: Tensor) -> Tensor:
        """[rows, heads, width] -> [rows, size]"""
        cells, sources, size = self._tiles
        grid = queries.new_zeros(len(sources) * size, *queries.shape[1:])
        grid = grid.index_copy_(0, cells, queries).unflatten(0, (-1, size)).transpose(1, 2)
        keys, values = self.hops[hop].index_select(0, sources).unbind(1)
        mixed = nn.functional.scaled_dot_product_attention(
            grid, keys, values, self.is_token[sources]
        )
        return mixed.transpose(1, 2).flatten(2).flatten(0, 1).index_select(0, cells)

    def weights(self, hop: int, queries: Tensor) -> Tensor:
        """Where `attend` looks, as the mean over heads: [rows, tokens]."""
        scores = (self.hops[hop][self.owners, 0] @ queries[..., None])[..., 0]
        scores = scores.masked_fill(~self.is_token[self.owners, 0], -torch.inf)
        return (scores / math.sqrt(queries.shape[2])).softmax(2).mean(1)


class Hop(nn.Module):
    """One round of attention over the source, and a feed-forward layer."""

    def __init__(self, number: int, size: int, heads: int, rate: float) -> None:
        super().__init__()
        self.number, self.heads, self.rate, self.norm = number, heads, rate, nn.LayerNorm(size)
        self.query, self.joined = nn.Linear(size, size), nn.Linear(size, size)
        self.feed_forward = FeedForward(size, rate)

    def queries(self, states: Tensor) -> Tensor:
        return self.query(self.norm(states)).unflatten(1, (self.heads, -1))

    def forward(self, states: Tensor, memory: Memory) -> Tensor:
        """[rows, size] -> [rows, size]"""
        context = self.joined(memory.attend(self.number, self.queries(states)))
        return self.feed_forward(states + dropout(context, self.rate, self.training))


class Source(nn.Module):
    """A Transformer gets a Transformer encoder, and any other model a bidirectional LSTM. There
    is one hop for each of the model's layers."""

    def __init__(self, config: NetworkConfig, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.config, self.vocabulary = config, vocabulary
        size, rate, layers = config.size, config.layer_dropout, range(config.layers)
        self.words = TiedWords(len(vocabulary) + 1, size, config.word_dropout)
        self.words.bias.requires_grad_(False)  # Source words are never predicted.
        if isinstance(config, TransformerConfig):
            heads = config.heads
            self.attention = nn.ModuleList(SelfAttention(size, heads, rate) for _ in layers)
            self.feed_forward = nn.ModuleList(FeedForward(size, rate) for _ in layers)
        else:
            heads = math.gcd(size, _RECURRENT_HEADS)
            self.rightward, self.leftward = (
                nn.ModuleList(nn.LSTM(size, half, batch_first=True) for _ in layers)
                for half in (size // 2 + size % 2, size // 2)
            )
        self.norm, self.output_norm = nn.LayerNorm(size), output_norm(size)
        self.heads = heads
        self.projections = nn.ModuleList(nn.Linear(size, 2 * size) for _ in layers)
        self.hops = nn.ModuleList(Hop(number, size, heads, rate) for number in layers)

    def encode(self, words: Sequence[str]) -> np.ndarray:
        """The closing boundary gives attention somewhere to rest, even in an empty source."""
        return np.array([*self.vocabulary.encode(words), len(self.vocabulary)], np.int32)

    def forward(self, sources: Sequence[np.ndarray]) -> Memory:
        """With one row for each of `sources`. Equal ones are encoded once."""
        config, device, numbers = self.config, self.words.bias.device, dict[bytes, int]()
        owners = np.array([numbers.setdefault(each.tobytes(), len(numbers)) for each in sources])
        distinct = [sources[index] for index in np.unique(owners, return_index=True)[1]]
        lengths = np.array(list(map(len, distinct)))
        is_token = np.arange(lengths.max()) < lengths[:, None]
        mask = torch.from_numpy(is_token).to(device)
        states = self.words.embed_all(np.concatenate(distinct, dtype=np.int64))
        states = dropout(states, config.dropout, self.training)

        def padded(rows: Tensor) -> Tensor:
            cells = mask.flatten().nonzero()[:, 0]
            grid = rows.new_zeros(is_token.size, rows.shape[1]).index_copy_(0, cells, rows)
            return grid.unflatten(0, is_token.shape)

        if isinstance(config, TransformerConfig):
            attend = within_sentences(is_token, device, causal=False)
            positions = mask.nonzero()[:, 1]
            for attention, feed_forward in zip(self.attention, self.feed_forward, strict=True):
                states = feed_forward(attention(states, positions, attend))
            states = padded(states)
        else:
            states = padded(states)
            for rightward, leftward in zip(self.rightward, self.leftward, strict=True):
                both = both_ways(rightward, leftward, states, lengths)
                states = states + dropout(both, config.layer_dropout, self.training)
        states = self.norm(states)  # [sources, tokens, size]
        projected = (layer(states).unflatten(2, (2, self.heads, -1)) for layer in self.projections)
        return Memory([x.permute(0, 2, 3, 1, 4) for x in projected], mask[:, None, None], owners)
