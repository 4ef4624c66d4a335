"""Drawing trees and their words from an RNNG."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch

from rnnglm.models.layers import choose
from rnnglm.rnng.engine import Engine, affordable_words
from rnnglm.rnng.forest import FINISHED, START
from rnnglm.rnng.model import Rnng
from rnnglm.rnng.transitions import GEN

# A tree is given up after this many actions, or this many times the median number.
_MAX_ACTIONS = 400
_MAX_MEDIANS = 5
_MAX_ROUND_TREES = 512


@torch.no_grad()
def generate(
    engine: Engine, states: np.ndarray, rng: np.random.Generator
) -> Iterator[list[np.ndarray]]:
    """Finish a tree from each state, and after each action yield the derivations that it ended.

    A poorly trained model may never end a tree, so the caller decides when to stop. All the
    states stay in the engine.
    """
    model, forest = engine.model, engine.forest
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
    steps = islice(generate(engine, np.full(count, START), rng), _MAX_ACTIONS)
    for actions, ended in enumerate(steps, start=1):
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
