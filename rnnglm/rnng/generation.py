"""Drawing trees and their words from an RNNG."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from rnnglm.rnng.engine import Engine, affordable_words
from rnnglm.rnng.forest import FINISHED, START
from rnnglm.rnng.model import Rnng
from rnnglm.rnng.transitions import GEN

# A tree is given up after this many actions, or this many times the median number.
_MAX_ACTIONS = 400
_MAX_MEDIANS = 5
_MAX_ROUND_TREES = 512


def choose(logits: Tensor, rng: np.random.Generator) -> np.ndarray:
    """One draw from the softmax of each row, by inverse CDF: [rows, choices] -> [rows]."""
    cumulative = logits.softmax(1).cumsum_(1)
    # Above zero, so that a choice with no probability is never the first to reach it.
    shares = torch.from_numpy(1 - rng.random((len(logits), 1))).to(cumulative)
    return torch.searchsorted(cumulative, shares * cumulative[:, -1:])[:, 0].cpu().numpy()


@torch.no_grad()
def generate(engine: Engine, count: int, rng: np.random.Generator) -> Iterator[list[np.ndarray]]:
    """Draw `count` trees in step, and after each action yield the derivations that it ended.

    A poorly trained model may never end a tree, so the caller decides when to stop. All the
    states stay in the engine.
    """
    model, forest = engine.model, engine.forest
    states = np.full(count, START)
    while len(states):
        engine.compute()
        features = model.features(engine, states)
        legal = model.transitions.legal(forest.shape(states))
        moves = choose(model.move_log_probs(features, legal), rng)
        words = np.zeros_like(moves)
        words[moves == GEN] = choose(model.words.logits(features[model.tensor(moves == GEN)]), rng)
        following = forest.advance(states, model.transitions.symbols(moves, words))
        yield [forest.derivation(state) for state in states[following == FINISHED].tolist()]
        states = following[following != FINISHED]


def round_size(model: Rnng) -> int:
    """How many trees to draw in one engine."""
    return min(_MAX_ROUND_TREES, max(1, affordable_words(model) // 50))


def draw_round(engine: Engine, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """The derivations of `count` trees, less any that run far longer than the rest."""
    derivations: list[np.ndarray] = []
    for actions, ended in enumerate(islice(generate(engine, count, rng), _MAX_ACTIONS), start=1):
        derivations += ended
        # A step costs nearly as much for the last few trees as for hundreds.
        if len(derivations) > count // 2 and actions > _MAX_MEDIANS * len(derivations[count // 2]):
            break
    return derivations


def draw_derivations(model: Rnng, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """As `draw_round`, for any `count` in bounded memory."""
    size = round_size(model)
    sizes = [min(size, count - done) for done in range(0, count, size)]
    return [each for trees in sizes for each in draw_round(Engine(model), trees, rng)]
