"""Fitting the guide to trees drawn from its own RNNG.

A tree drawn with its sentence is an exact draw from the posterior given that sentence, which
is the ideal proposal. So the data is unlimited, and no test text is involved.
"""

import math
import time
from collections import deque
from collections.abc import Iterator
from itertools import count, islice
from typing import NamedTuple

import numpy as np
import torch

from rnnglm.progress import Progress
from rnnglm.rnng.engine import Engine, affordable_words
from rnnglm.rnng.generation import generate
from rnnglm.rnng.model import Rnng
from rnnglm.training.optimizer import Optimizer, shuffled_batches
from samplers.guide import Guide, Observation, Walk
from samplers.guided import GuidedProposal

_BATCH_SIZE = 16
_LEARNING_RATE = 0.003
_WEIGHT_DECAY = 0.01
# Drawing a tree costs more than learning from it, so each is used this many times.
_USES = 6
# A tree is given up after this many actions, or this many times the median number.
_MAX_ACTIONS = 400
_MAX_MEDIANS = 5
_MAX_ROUND_TREES = 512


class _Round(NamedTuple):
    derivations: list[np.ndarray]
    seen: Observation
    starts: np.ndarray
    """Where each derivation's states begin in `seen`, and where the last one's end."""


def fit_guide(
    model: Rnng, updates: int, *, seconds: float = math.inf, seed: int = 0
) -> GuidedProposal:
    """Train a new guide for so many updates, or for so many seconds if that comes first."""
    started, rng = time.monotonic(), np.random.default_rng(seed)
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        size = model.config.size
        guide = Guide(size, model.transitions.move_count, hidden=max(32, size // 2))
    proposal = GuidedProposal(model, guide)
    optimizer = Optimizer(guide, _LEARNING_RATE, _WEIGHT_DECAY)
    with Progress("Fitting the proposal") as progress:
        for step, batch in enumerate(_batches(model, rng)):
            done = max(step / updates, (time.monotonic() - started) / max(seconds, 1e-9))
            if done >= 1:
                break
            progress.show(done)
            if batch:
                walk, seen = batch
                optimizer.update(-guide.follow(model, walk, seen).mean(), step + 1, done)
    return proposal


def _batches(model: Rnng, rng: np.random.Generator) -> Iterator[tuple[Walk, Observation] | None]:
    """Endless batches from the latest rounds; None for a round in which no tree ended."""
    rounds: deque[_Round] = deque(maxlen=_USES)
    most = min(_MAX_ROUND_TREES, max(1, affordable_words(model) // 50))
    for number in count():
        # Small rounds first, so that a short time budget still buys some updates.
        fresh = _draw_round(model, min(most, 32 * (number + 1) ** 2), rng)
        if fresh is None:
            yield None
            continue
        rounds.append(fresh)
        batches = [
            (each, batch)
            for each in rounds
            for batch in shuffled_batches(np.diff(each.starts), _BATCH_SIZE, rng)
        ]
        for index in rng.permutation(len(batches)):
            (derivations, seen, starts), batch = batches[index]
            rows = np.concatenate([np.arange(starts[i], starts[i + 1]) for i in batch])
            yield Walk(model, [derivations[i] for i in batch]), seen.select(model.tensor(rows))


@torch.no_grad()
def _draw_round(model: Rnng, trees: int, rng: np.random.Generator) -> _Round | None:
    engine = Engine(model)
    derivations: list[np.ndarray] = []
    for actions, ended in enumerate(islice(generate(engine, trees, rng), _MAX_ACTIONS), start=1):
        derivations += ended
        # A step costs nearly as much for the last few trees as for hundreds.
        if len(derivations) > trees // 2 and actions > _MAX_MEDIANS * len(derivations[trees // 2]):
            break
    if not derivations:
        return None
    # Generation has computed these states already.
    seen = Walk(model, derivations).observe(engine, engine.forest.follow(derivations))
    return _Round(derivations, seen, np.cumsum([0, *map(len, derivations)]))
