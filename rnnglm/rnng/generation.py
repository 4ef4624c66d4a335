"""Drawing trees and their words from an RNNG."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from rnnglm.rnng.engine import Engine
from rnnglm.rnng.forest import FINISHED, START
from rnnglm.rnng.transitions import GEN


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
