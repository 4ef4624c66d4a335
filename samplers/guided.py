"""The guided proposal: a discriminative transition parser that rides on its RNNG."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from rnnglm.folder import ModelFolder, PathLike, read_tensors, reading, write_tensors
from rnnglm.rnng.engine import Engine, affordable_words
from rnnglm.rnng.forest import FINISHED, START, Forest
from rnnglm.rnng.model import Rnng
from rnnglm.rnng.transitions import GEN
from rnnglm.scoring import batches_within
from samplers.guide import Guide, Text, Walk, observe
from samplers.proposal import Draws
from treebanks import InputError, Sentence, Tree


class _Rows(NamedTuple):
    """Partial trees. Draws with the same history are one row with a count. Fields are [rows]."""

    places: np.ndarray
    states: np.ndarray
    counts: np.ndarray
    log_q: np.ndarray
    log_p: np.ndarray

    def select(self, rows: np.ndarray) -> "_Rows":
        return _Rows(*(field[rows] for field in self))


class GuidedProposal:
    """Reaches every tree that the RNNG can generate, and yields log p(tree, sentence) for free.

    Time is linear in the number of distinct partial trees; memory is bounded.
    """

    name = "guided"

    def __init__(self, model: Rnng, guide: Guide) -> None:
        self.model = model.eval()
        self.guide = guide.to(model.words.weight)

    def save(self, folder: PathLike) -> None:
        write_tensors(
            ModelFolder(folder).proposal(self.name), self.guide.state_dict(), self.guide.shape
        )

    @classmethod
    def load(cls, folder: PathLike, model: Rnng) -> "GuidedProposal":
        path = ModelFolder(folder).proposal(cls.name)
        if not path.exists():
            raise InputError(
                "this RNNG has no proposal yet. Repeat its `train` command if that was "
                "interrupted, or run `rnnglm proposal fit` on the folder",
                str(folder),
            )
        with reading(path), torch.random.fork_rng([]):
            tensors, shape = read_tensors(path)
            guide = Guide(**shape)
            guide.load_state_dict(tensors)
        return cls(model, guide)

    @torch.inference_mode()
    def log_q(self, trees: Sequence[Tree]) -> np.ndarray:
        lengths, results = np.array([len(tree.words) for tree in trees]), np.empty(len(trees))
        for batch in batches_within(lengths, lengths.argsort(), affordable_words(self.model) // 4):
            derivations = [self.model.encode(trees[index]) for index in batch]
            engine, walk = Engine(self.model), Walk(self.model, derivations)
            states = engine.forest.follow(derivations)
            engine.compute()
            steps = self.guide.follow(self.model, walk, walk.observe(engine, states))
            results[batch] = np.bincount(walk.derivations, steps.cpu().numpy())
        return results

    def sample(
        self, sentences: Sequence[Sentence], count: int, rng: np.random.Generator
    ) -> Iterator[Draws]:
        budget = affordable_words(self.model)
        # A part is some of one sentence's draws, few enough to fit even if all of them differ.
        parts = []
        for index, sentence in enumerate(sentences):
            pieces = min(count, -(-count * len(sentence.words) // budget))
            parts += [
                (index, (count + piece) // pieces, len(sentence.words)) for piece in range(pieces)
            ]
        indices, counts, lengths = np.array(parts).T
        for batch in batches_within(counts * lengths, lengths.argsort(kind="stable"), budget):
            text = Text([self.model.vocabulary.encode(sentences[i].words) for i in indices[batch]])
            forest, ended = self._draw(text, counts[batch], rng)
            for part, index in enumerate(indices[batch].tolist()):
                own = ended.select(np.flatnonzero(text.sentences[ended.places] == part))
                trees = partial(self._trees, forest, own.states, sentences[index].words)
                yield Draws(index, own.counts, own.log_q, trees, own.log_p)

    def _trees(self, forest: Forest, last_states: np.ndarray, words: Sequence[str]) -> list[Tree]:
        return [self.model.decode(forest.derivation(state), words) for state in last_states]

    @torch.inference_mode()
    def _draw(
        self, text: Text, counts: np.ndarray, rng: np.random.Generator
    ) -> tuple[Forest, _Rows]:
        """Finished rows, each with the state in which its root closed."""
        model, engine = self.model, Engine(self.model)
        ahead = self.guide.read_ahead(model, text)
        zeros = np.zeros(len(counts))
        rows = _Rows(text.starts, np.full(len(counts), START), counts, zeros, zeros)
        ended = []
        while len(rows.states):
            engine.compute()
            words = text.next_words[rows.places]
            seen = observe(engine, rows.states, words, text.words_left[rows.places])
            logits = self.guide(seen, ahead.index_select(0, model.tensor(rows.places)))
            log_q = logits.double().log_softmax(1).cpu().numpy()
            parents, moves, counts = split_counts(rows.counts, np.exp(log_q), rng)

            log_p = seen.move_log_probs.double().cpu().numpy()
            generating = parents[moves == GEN]
            features = seen.features.index_select(0, model.tensor(generating))
            word_log_p = model.words.log_probs(features, model.tensor(words[generating]))
            log_p[generating, GEN] += word_log_p.cpu().numpy()

            rows = _Rows(
                rows.places[parents] + (moves == GEN),
                rows.states[parents],
                counts,
                rows.log_q[parents] + log_q[parents, moves],
                rows.log_p[parents] + log_p[parents, moves],
            )
            following = engine.forest.advance(
                rows.states, model.transitions.symbols(moves, words[parents])
            )
            ended.append(rows.select(following == FINISHED))
            rows = rows._replace(states=following).select(following != FINISHED)
        return engine.forest, _Rows(*map(np.concatenate, zip(*ended, strict=True)))


def split_counts(
    counts: np.ndarray, probabilities: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's draws choose moves independently. Gives the rows, moves and counts that occur."""
    cumulative = probabilities.cumsum(1)
    owners = np.arange(len(counts)).repeat(counts)
    # Above zero, so that a move with no probability is never the first to reach it.
    shares = (1 - rng.random(len(owners))) * cumulative[owners, -1]
    moves = (cumulative[owners] < shares[:, None]).sum(1)
    cells, split = np.unique(owners * probabilities.shape[1] + moves, return_counts=True)
    return cells // probabilities.shape[1], cells % probabilities.shape[1], split
