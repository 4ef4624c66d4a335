"""The structure of many derivations at once, with every equal part held once. No tensors."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rnnglm.rnng.transitions import Shape, Transitions
from rnnglm.rnng.trie import Trie

START = 0
FINISHED = -1


class Composition(NamedTuple):
    """A closed constituent: where its two LSTMs end, and the level at which both have."""

    forward_node: int
    backward_node: int
    level: int


class Forest:
    """A *state* is a node of the trie of stacks, and stands for a whole history of actions.

    An *element* of a stack is a word's or label's symbol, or a closed constituent, numbered
    from `symbol_count` up.
    """

    def __init__(self, transitions: Transitions) -> None:
        self.transitions = transitions
        self.stacks = Trie()
        self.forward_children = Trie()
        self.backward_children = Trie()
        self.compositions: list[Composition] = []
        self.composed = 0
        """How many of the compositions have been computed."""
        self.sources: list[tuple[int, int]] = [(START, 0)]
        """For each state, the state before it and the symbol between them."""
        # For each state, the fields of `Shape`, and then the state that opened its constituent.
        self._records: list[tuple[int, int, int, int, int]] = [(0, 0, 0, 0, START)]
        self._constituents: dict[tuple[int, ...], int] = {}
        self._reduce = transitions.reduce_symbol
        self._first_constituent = transitions.symbol_count

    def step(self, state: int, symbol: int) -> int:
        """The state after a legal symbol."""
        stacks, records = self.stacks, self._records
        open_count, chain, run, debt, opener = records[state]
        if symbol < self._reduce:
            following = stacks.extend(state, symbol)
            record = (open_count, 1, run, debt, opener)
        elif symbol > self._reduce:
            following = stacks.extend(state, symbol)
            if chain:
                run, debt = 0, debt + (run - 1) // self.transitions.max_unary
            record = (open_count + 1, 0, run + 1, debt, following)
        elif open_count == 1:
            return FINISHED
        else:
            below = stacks.parents[opener]
            following = stacks.extend(below, self._close(state, opener))
            open_count, had_child, run, debt, opener = records[below]
            record = (open_count, 1 if had_child else chain + 1, run, debt, opener)
        if following == len(records):
            records.append(record)
            self.sources.append((state, symbol))
        return following

    def advance(self, states: np.ndarray, symbols: np.ndarray) -> np.ndarray:
        return np.array(list(map(self.step, states.tolist(), symbols.tolist())), dtype=np.int64)

    def follow(self, derivations: Iterable[np.ndarray]) -> np.ndarray:
        """The state before each symbol of each derivation, end to end."""
        states = []
        for derivation in derivations:
            state = START
            for symbol in derivation.tolist():
                states.append(state)
                state = self.step(state, symbol)
        return np.array(states, dtype=np.int64)

    def forget_all_but(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Gives the stacks and constituents that these states build on. Any other part is made
        anew if it is needed again, so its vectors can be dropped. Derivations stay whole."""
        parents, elements, live = self.stacks.parents, self.stacks.elements, {START}
        for state in states.tolist():
            while state not in live:
                live.add(state)
                state = parents[state]
        held = {elements[state] for state in live if elements[state] >= self._first_constituent}
        self.stacks.forget_all_but(live)
        self.forward_children.forget_all_but(())
        self.backward_children.forget_all_but(())
        self._constituents = {key: c for key, c in self._constituents.items() if c in held}
        return np.fromiter(live, np.int64), np.fromiter(held, np.int64) - self._first_constituent

    def derivation(self, last_state: int) -> np.ndarray:
        """The symbols of the tree whose root closes in this state."""
        symbols = [self._reduce]
        while last_state != START:
            last_state, symbol = self.sources[last_state]
            symbols.append(symbol)
        return np.array(symbols[::-1], dtype=np.int32)

    def shape(self, states: np.ndarray) -> Shape:
        fields = itertools.chain.from_iterable(map(self._records.__getitem__, states.tolist()))
        return Shape(*np.fromiter(fields, np.int64).reshape(len(states), -1).T[:4])

    def _close(self, state: int, opener: int) -> int:
        elements, parents = self.stacks.elements, self.stacks.parents
        last_to_first = []
        while state != opener:
            last_to_first.append(elements[state])
            state = parents[state]
        label = elements[opener]
        new = self._first_constituent + len(self.compositions)
        constituent = self._constituents.setdefault((label, *last_to_first), new)
        if constituent == new:
            forward = self._read(self.forward_children, label, reversed(last_to_first))
            backward = self._read(self.backward_children, label, last_to_first)
            level = max(
                self.forward_children.levels[forward], self.backward_children.levels[backward]
            )
            self.compositions.append(Composition(forward, backward, level))
        return constituent

    def _read(self, trie: Trie, label: int, children: Iterable[int]) -> int:
        node = trie.extend(0, label)
        for child in children:
            index = child - self._first_constituent
            ready = self.compositions[index].level if index >= self.composed else 0
            node = trie.extend(node, child, ready)
        return node
