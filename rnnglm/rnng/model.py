"""The generative recurrent neural network grammar (Dyer et al. 2016)."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from rnnglm.models.base import LanguageModel
from rnnglm.models.layers import TiedWords, dropout, lstm_layers, start_from_frequencies
from rnnglm.rnng.engine import Engine
from rnnglm.rnng.transitions import GEN, Transitions
from rnnglm.settings import RnngConfig, RnngTrainingSettings
from rnnglm.vocabulary import Vocabulary
from treebanks import InputError, Sentence, Tree
from treebanks import tree as actions


class Rnng(LanguageModel):
    """Gives p(tree, sentence). Illegal moves are masked and the rest renormalised."""

    name = "rnng"
    config_type = RnngConfig
    settings_type = RnngTrainingSettings
    uses_trees = True
    config: RnngConfig

    def __init__(self, config: RnngConfig, vocabulary: Vocabulary, labels: Sequence[str]) -> None:
        super().__init__(config, vocabulary)
        size = config.size
        self.labels = tuple(labels)
        self.transitions = Transitions(
            len(vocabulary), len(labels), config.max_open, config.max_unary
        )
        first_label = self.transitions.reduce_symbol + 1
        self._label_symbols = {label: first_label + i for i, label in enumerate(labels)}

        self.words = TiedWords(len(vocabulary), size, config.word_dropout)
        self.label_embedding = nn.Embedding(len(labels), size)
        nn.init.normal_(self.label_embedding.weight, std=0.5)
        # The LSTM modules only hold weights: the engine runs them over tries.
        self.composition = nn.LSTM(size, size, bidirectional=True)
        self.composition_output = nn.Linear(2 * size, size)
        self.readers = nn.ModuleDict({"stack": lstm_layers(size, config.layers)})
        if config.conditioning == "full":
            self.readers["words"] = lstm_layers(size, config.layers)
            self.readers["moves"] = lstm_layers(size, 1)
            self.move_embedding = nn.Embedding(self.transitions.move_count, size)
            nn.init.normal_(self.move_embedding.weight, std=0.5)
        self.move_output = nn.Linear(size, self.transitions.move_count)

    @classmethod
    def for_corpus(cls, config: RnngConfig, vocabulary: Vocabulary, corpus: Sequence[Tree]) -> Self:
        # Any treebank may hold a tree with no labelled root, so every model knows ROOT.
        labels = {label for tree in corpus for label, _, _ in tree.phrases} | {actions.ROOT}
        return cls(config, vocabulary, sorted(labels))

    def inventories(self) -> dict[str, Any]:
        return {"labels": self.labels}

    def start_from(self, symbols: np.ndarray) -> None:
        super().start_from(symbols)
        start_from_frequencies(self.move_output.bias, self.transitions.moves(symbols))

    def encode(self, sentence: Sentence) -> np.ndarray:
        if not isinstance(sentence, Tree):
            raise InputError("an RNNG scores trees, but this is plain text", sentence.origin)
        self._check_caps(sentence)
        words, reduce = iter(self.vocabulary.encode(sentence.words)), self.transitions.reduce_symbol
        try:
            symbols = [
                next(words)
                if kind == actions.GEN
                else self._label_symbols[value]
                if value
                else reduce
                for kind, value in sentence.actions()
            ]
        except KeyError as label:
            raise InputError(
                f"the model cannot generate this tree: it never saw the label {label}",
                sentence.origin,
            ) from None
        return np.array(symbols, dtype=np.int32)

    def encode_possible(self, trees: Sequence[Tree]) -> dict[int, np.ndarray]:
        """The derivations of those trees that the model can generate, by position."""
        derivations = {}
        for index, tree in enumerate(trees):
            with contextlib.suppress(InputError):
                derivations[index] = self.encode(tree)
        return derivations

    def _check_caps(self, tree: Tree) -> None:
        for found, cap, what, option in [
            (tree.depth(), self.config.max_open, "open at once", "--max-open"),
            (tree.longest_unary_chain(), self.config.max_unary, "on one span", "--max-unary"),
        ]:
            if found > cap:
                raise InputError(
                    f"the model cannot generate this tree: it has {found} constituents {what}, "
                    f"and the cap set by `train {option}` is {cap}",
                    tree.origin,
                )

    def decode(self, symbols: np.ndarray, words: Sequence[str]) -> Tree:
        """The tree of a derivation, with the given spellings at its leaves."""
        spellings, reduce = iter(words), self.transitions.reduce_symbol
        return Tree.from_actions(
            (actions.GEN, next(spellings))
            if symbol < reduce
            else (actions.NT, self.labels[symbol - reduce - 1])
            if symbol > reduce
            else (actions.REDUCE, "")
            for symbol in symbols.tolist()
        )

    def features(self, engine: Engine, states: np.ndarray) -> Tensor:
        """What both softmaxes read: [states, size]."""
        summed = functools.reduce(torch.add, engine.tops(states))
        return dropout(summed, self.config.dropout, self.training)

    def move_log_probs(self, features: Tensor, legal: np.ndarray) -> Tensor:
        """[states, size], [states, moves] -> [states, moves]"""
        return (
            self.move_output(features).masked_fill(self.tensor(~legal), -torch.inf).log_softmax(1)
        )

    def step_log_probs(self, batch: Sequence[np.ndarray]) -> Tensor:
        engine = Engine(self)
        states = engine.forest.follow(batch)
        engine.compute()
        symbols = np.concatenate(batch, dtype=np.int64)
        if self.training:
            return self._log_probs_at(engine, states, symbols)
        # Trees drawn for one sentence share most of their steps.
        steps = states * self.transitions.symbol_count + symbols
        _, distinct, places = np.unique(steps, return_index=True, return_inverse=True)
        return self._log_probs_at(engine, states[distinct], symbols[distinct])[self.tensor(places)]

    def _log_probs_at(self, engine: Engine, states: np.ndarray, symbols: np.ndarray) -> Tensor:
        moves, features = self.transitions.moves(symbols), self.features(engine, states)
        legal = self.transitions.legal(engine.forest.shape(states))
        log_probs = self.move_log_probs(features, legal).gather(1, self.tensor(moves)[:, None])
        generating = self.tensor(np.flatnonzero(moves == GEN))
        word_log_probs = self.words.log_probs(
            features.index_select(0, generating), self.tensor(symbols[moves == GEN])
        )
        return log_probs[:, 0].index_add(0, generating, word_log_probs)
