"""Drawing trees and their words from an RNNG."""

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
def generate(
    engine: Engine, count: int, max_actions: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """The derivations, out of `count` drawn, that end within `max_actions`.

    Their states stay in the engine.
    """
    model, forest = engine.model, engine.forest
    states = np.full(count, START)
    last_states: list[int] = []
    for _ in range(max_actions):
        engine.compute()
        features = model.features(engine, states)
        legal = model.transitions.legal(forest.shape(states))
        moves = choose(model.move_log_probs(features, legal), rng)
        words = np.zeros_like(moves)
        words[moves == GEN] = choose(model.words.logits(features[model.tensor(moves == GEN)]), rng)
        following = forest.advance(states, model.transitions.symbols(moves, words))
        last_states += states[following == FINISHED].tolist()
        states = following[following != FINISHED]
        if not len(states):
            break
    return [forest.derivation(state) for state in last_states]
