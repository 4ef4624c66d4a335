"""The one loop that grows trees over given words: for beams, particles and plain draws."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
import torch

from rnnglm.rnng.engine import Engine, affordable_states
from rnnglm.rnng.forest import FINISHED, START
from rnnglm.rnng.model import Rnng
from rnnglm.rnng.text import Text
from rnnglm.rnng.transitions import GEN


class Rows(dict[str, np.ndarray]):
    """Partial trees, as named columns. The loop needs `places`, `states` and `moves`."""

    @property
    def count(self) -> int:
        return len(self["states"])

    def select(self, rows: np.ndarray) -> "Rows":
        return Rows({name: column[rows] for name, column in self.items()})

    def join(self, *others: "Rows") -> "Rows":
        return Rows({name: np.concatenate([x[name] for x in (self, *others)]) for name in self})


class Search(ABC):
    """Takes every sentence of a text from the empty tree to finished ones.

    A subclass says which successors live. Only those that do cost an LSTM step, and equal
    stacks and subtrees are computed once. Dead states are dropped when memory fills.
    """

    word_synchronous: ClassVar[bool] = True
    """Whether a row that takes a word waits until all the rows of its sentence have."""

    def __init__(self, model: Rnng, text: Text) -> None:
        self.model, self.text = model, text
        self.engine = Engine(model)
        self._state_limit = affordable_states(model) // 3

    @abstractmethod
    def expand(self, rows: Rows, waiting: Rows) -> Rows:
        """The successors to keep: copies of their parents, each with its entry in `moves`."""

    def synchronize(self, rows: Rows) -> Rows:
        """Which to keep of all the rows that are about to take their sentence's next word."""
        return rows

    def moving(self, rows: Rows) -> None:
        """Called on the rows that survive, just before they make their moves."""
        return

    def sentences(self, rows: Rows) -> np.ndarray:
        return self.text.sentences[rows["places"]]

    @torch.inference_mode()
    def run(self, places: np.ndarray, **columns: np.ndarray | float) -> Rows:
        """From one empty tree at each of `places`. Finished rows gain `derivations`."""
        text, transitions = self.text, self.model.transitions
        first = {"places": places, "states": START, "moves": GEN, **columns}
        rows = Rows({name: np.full(len(places), value) for name, value in first.items()})
        waiting, finished = rows.select(places[:0]), []
        while rows.count:
            rows = self.expand(rows, waiting)
            if self.word_synchronous:
                rows, waiting = self._release(rows, waiting)
            self.moving(rows)
            if self.engine.held > self._state_limit:
                self.engine.forget_all_but(np.concatenate([rows["states"], waiting["states"]]))
                self._state_limit = max(self._state_limit, 2 * self.engine.held)
            symbols = transitions.symbols(rows["moves"], text.next_words[rows["places"]])
            following = self.engine.forest.advance(rows["states"], symbols)
            ended = rows.select(np.flatnonzero(following == FINISHED))
            derivations = map(self.engine.forest.derivation, ended["states"].tolist())
            ended["derivations"] = np.fromiter(derivations, object)
            finished.append(ended)
            rows.update(states=following, places=rows["places"] + (rows["moves"] == GEN))
            rows = rows.select(np.flatnonzero(following != FINISHED))
        return Rows.join(*finished)

    def _release(self, rows: Rows, waiting: Rows) -> tuple[Rows, Rows]:
        takes_word = rows["moves"] == GEN
        waiting = waiting.join(rows.select(np.flatnonzero(takes_word)))
        rows = rows.select(np.flatnonzero(~takes_word))
        is_busy = np.zeros(len(self.text.lengths), dtype=bool)
        is_busy[self.sentences(rows)] = True
        stays = is_busy[self.sentences(waiting)]
        if stays.all():
            return rows, waiting
        released = self.synchronize(waiting.select(np.flatnonzero(~stays)))
        return rows.join(released), waiting.select(np.flatnonzero(stays))


def log_sums(log_values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """logsumexp within each of `count` groups."""
    sums = np.full(count, -np.inf)
    np.logaddexp.at(sums, groups, log_values)
    return sums
