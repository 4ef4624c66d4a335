"""Computes the vectors of a forest, level by level.

Scoring adds whole trees and computes once. Sampling adds one action to each of its rows and
computes after every step. Either way, only the parts that are new are computed.
"""

from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from rnnglm.models.layers import dropout, input_projection, recurrent_weight
from rnnglm.rnng.cells import Closing, Composer, CompositionPlan, TrieLayer
from rnnglm.rnng.forest import Forest
from rnnglm.rnng.store import LayerStates, Store
from rnnglm.rnng.transitions import GEN
from rnnglm.rnng.trie import Trie, split_by_level

if TYPE_CHECKING:
    from rnnglm.rnng.model import Rnng


# How many floats of LSTM state one engine may come to hold, as a rule of thumb.
_FLOAT_BUDGET = 200_000_000
_STATES_PER_WORD = 3


def affordable_states(model: "Rnng") -> int:
    layers = 2 + sum(isinstance(module, nn.LSTM) for module in model.readers.modules())
    return _FLOAT_BUDGET // (layers * 2 * max(model.config.size, 128))


def affordable_words(model: "Rnng") -> int:
    """How many words, over trees that share nothing, to put through one engine."""
    return max(1, affordable_states(model) // _STATES_PER_WORD)


class Engine:
    """Time and memory are linear in the number of distinct stacks and subtrees.

    Gradients do not flow from one `compute` into an earlier one.
    """

    def __init__(self, model: "Rnng") -> None:
        self.model = model
        self.forest = Forest(model.transitions)
        zero = model.words.bias.new_zeros(1, model.config.size)
        self._constituents = Store(zero[:0])
        self._directions = (LayerStates(zero), LayerStates(zero))
        both = (input_projection(model.composition, direction) for direction in ("", "_reverse"))
        self._composition_inputs = [torch.cat(pair) for pair in zip(*both, strict=True)]
        self._layers = {
            name: [LayerStates(zero) for _ in layers.children()]
            for name, layers in model.readers.items()
        }
        # With full conditioning: the two further tries, and each state's node in them.
        self._tries = {"stack": self.forest.stacks, "words": Trie(), "moves": Trie()}
        self._nodes = {"words": [0], "moves": [0]}

    def compute(self) -> None:
        """Bring the vectors up to date with the forest."""
        self._compose()
        if "moves" in self._layers:
            self._extend_histories()
        for name in self._layers:
            if self._tries[name].scheduled < len(self._tries[name].parents):
                self._run(name)

    def tops(self, states: np.ndarray) -> list[Tensor]:
        """The top hidden vector of each of the model's LSTMs. Each is [states, size]."""
        return [
            layers[-1].hidden[self._nodes_of(name, states)] for name, layers in self._layers.items()
        ]

    def forget_all_but(self, states: np.ndarray) -> None:
        """After a `compute`, free the vectors that no continuation of these states needs."""
        stacks, constituents = self.forest.forget_all_but(states)
        self._constituents.keep(constituents)
        for direction in self._directions:
            direction.keep(np.zeros(1, np.int64))
        for name, layers in self._layers.items():
            nodes = np.unique(self._nodes_of(name, stacks))
            self._tries[name].forget_all_but(nodes.tolist())
            for layer in layers:
                layer.keep(nodes)

    @property
    def held(self) -> int:
        """How many states have their vectors in memory."""
        return self._layers["stack"][-1].hidden.held

    def _nodes_of(self, name: str, states: np.ndarray) -> np.ndarray:
        if name == "stack":
            return states
        return np.fromiter(map(self._nodes[name].__getitem__, states.tolist()), np.int64)

    def _extend_histories(self) -> None:
        word_nodes, move_nodes = self._nodes["words"], self._nodes["moves"]
        word_trie, move_trie = self._tries["words"], self._tries["moves"]
        sources = self.forest.sources[len(word_nodes) :]
        moves = self.model.transitions.moves(np.array([symbol for _, symbol in sources]))
        for (previous, symbol), move in zip(sources, moves.tolist(), strict=True):
            words = word_nodes[previous]
            word_nodes.append(word_trie.extend(words, symbol) if move == GEN else words)
            move_nodes.append(move_trie.extend(move_nodes[previous], move))

    def _embed(self, elements: np.ndarray) -> Tensor:
        """Sorted, distinct elements -> [elements, size]"""
        model, transitions = self.model, self.model.transitions
        bounds = elements.searchsorted([transitions.word_count, transitions.symbol_count])
        words, labels, constituents = np.split(elements, bounds)
        return torch.cat(
            [
                model.words.embed(model.tensor(words)),
                model.label_embedding(model.tensor(labels - transitions.reduce_symbol - 1)),
                self._constituents[constituents - transitions.symbol_count],
            ]
        )

    def _run(self, name: str) -> None:
        model, config, trie = self.model, self.model.config, self._tries[name]
        elements, rows = np.unique(trie.new_elements(), return_inverse=True)
        schedule = trie.schedule(rows, model.device)
        vectors = (
            model.move_embedding(model.tensor(elements))
            if name == "moves"
            else self._embed(elements)
        )
        for depth, (lstm, states) in enumerate(
            zip(model.readers[name].children(), self._layers[name], strict=True)
        ):
            vectors = dropout(
                vectors, config.layer_dropout if depth else config.dropout, model.training
            )
            inputs = nn.functional.linear(vectors, *input_projection(lstm))
            weight = recurrent_weight(lstm, config.weight_dropout)
            vectors, cell = TrieLayer.apply(
                inputs, weight, states.anchors(schedule), schedule, not depth
            )
            states.add(vectors, cell, schedule)

    def _compose(self) -> None:
        model, forest = self.model, self.forest
        if forest.composed == len(forest.compositions):
            return
        first_new = model.transitions.symbol_count + forest.composed
        *end_nodes, levels = np.array(forest.compositions[forest.composed :]).T
        forest.composed = len(forest.compositions)
        tries = (forest.forward_children, forest.backward_children)

        children = [trie.new_elements() for trie in tries]
        distinct = np.unique(np.concatenate(children))
        known, nested = np.split(distinct, distinct.searchsorted([first_new]))
        is_outermost = np.ones(len(levels), dtype=bool)
        is_outermost[nested - first_new] = False
        order = np.argsort(2 * levels + is_outermost, kind="stable")
        ranks = np.argsort(order)
        input_rows = np.concatenate([np.arange(len(known)), len(known) + ranks[nested - first_new]])
        schedules = [
            trie.schedule(input_rows[distinct.searchsorted(elements)], model.device, wanted=ends)
            for trie, elements, ends in zip(tries, children, end_nodes, strict=True)
        ]
        end_rows = np.stack(
            [s.rows(ends[order]) for s, ends in zip(schedules, end_nodes, strict=True)]
        )
        closings = {
            number: Closing(places, rows.unbind(), int((~is_outermost[order[places]]).sum()))
            for number, places, rows in split_by_level(levels, end_rows, model.device)
        }
        anchors = [states.anchors(s) for states, s in zip(self._directions, schedules, strict=True)]
        plan = CompositionPlan(schedules, anchors, closings, len(levels))

        lstm = model.composition
        composed, *new_states = Composer.apply(
            plan,
            dropout(self._embed(known), model.config.dropout, model.training),
            *self._composition_inputs,
            model.composition_output.weight,
            model.composition_output.bias,
            lstm.weight_hh_l0,
            lstm.weight_hh_l0_reverse,
        )
        self._constituents.add(composed, ranks)
        for states, (hidden, cell), schedule in zip(
            self._directions, new_states, schedules, strict=True
        ):
            states.add(hidden, cell, schedule)
