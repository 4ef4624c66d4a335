"""Searches led by the RNNG alone, which can therefore give prefix probabilities."""

import numpy as np
from torch import Tensor

from rnnglm.rnng.model import Rnng
from rnnglm.rnng.search import Rows, Search, ranks_within, thin, thin_moves
from rnnglm.rnng.text import Places
from rnnglm.rnng.transitions import GEN

# A word can favour a bracket far beyond its prior, so within a word each particle splits.
_SPLIT_WITHIN_A_WORD = 3


class Incremental(Search):
    """A row's `log_p` is that of its history, divided by its chance of having been kept."""

    def __init__(self, model: Rnng, text: Places) -> None:
        super().__init__(model, text)
        self.log_prefixes = np.full(len(text.next_words), -np.inf)
        """For each place: the log probability of the words up to and with its word or end."""
        self.latest = Rows()
        """The rows that last went on to take a word."""

    def trees(self, **columns: float) -> Rows:
        """Runs the search, and gives the finished trees."""
        ended = self.run(self.text.starts, log_p=0.0, **columns)
        self._record(ended)
        return ended

    def _record(self, rows: Rows) -> None:
        np.logaddexp.at(self.log_prefixes, rows["places"], rows["log_p"])

    def _read(self, rows: Rows) -> tuple[Tensor, np.ndarray]:
        """Each row's features, and the log probabilities of its allowed moves."""
        model, engine, places = self.model, self.engine, rows["places"]
        engine.compute()
        features = model.features(engine, rows["states"], self.text.sentences[places])
        shape = engine.forest.shape(rows["states"])
        log_probs = model.move_log_probs(features, model.transitions.legal(shape)).cpu().numpy()
        allowed = self.text.allowed(model.transitions, shape, places)
        return features, np.where(allowed, log_probs, -np.inf)


class BeamSearch(Incremental):
    """Word-synchronous beam search (Stern, Fried and Klein 2017). It keeps `beam` hypotheses
    after each bracket and `word_beam` after each word.

    Every hypothesis that takes the word is fast-tracked: it competes only with others that
    have. Scores never rise, so one that falls below a full word beam is dropped at no loss,
    and the search for a word ends when none is left above it.
    """

    def __init__(self, model: Rnng, text: Places, beam: int, word_beam: int) -> None:
        super().__init__(model, text)
        self.beam, self.word_beam = beam, word_beam

    def word_beam_at(self, places: np.ndarray) -> np.ndarray | int:
        return self.word_beam

    def expand(self, rows: Rows, waiting: Rows) -> Rows:
        features, move_log_probs = self._read(rows)
        places, scores = rows["places"], rows["log_p"][:, None] + move_log_probs
        floors = self._floors(waiting)[places]
        hopeful = np.flatnonzero(scores[:, GEN] > floors)
        taking = self.take_words(
            Rows(
                rows.select(hopeful), log_p=scores[hopeful, GEN], moves=np.full_like(hopeful, GEN)
            ),
            features.index_select(0, self.model.tensor(hopeful)),
            floors[hopeful],
        )
        scores[:, GEN] = -np.inf
        parents, moves = np.nonzero(scores > self._floors(waiting.join(taking))[places, None])
        others = Rows(rows.select(parents), log_p=scores[parents, moves], moves=moves)
        return others.select(_ranks(others) < self.beam).join(taking)

    def take_words(self, rows: Rows, features: Tensor, floors: np.ndarray) -> Rows:
        """Of rows that have paid for GEN, those that beat their floor once they pay for a word."""
        model, hopeful = self.model, np.arange(rows.count)
        words = model.tensor(self.tokens(rows))
        # A cheap bound on the word's probability spares most hypotheses the whole softmax.
        for log_probs in (model.words.log_prob_bounds, model.words.log_probs):
            chosen = model.tensor(hopeful)
            totals = (
                rows["log_p"][hopeful] + log_probs(features[chosen], words[chosen]).cpu().numpy()
            )
            hopeful, totals = (x[totals > floors[hopeful]] for x in (hopeful, totals))
        return Rows(rows.select(hopeful), log_p=totals)

    def synchronize(self, rows: Rows) -> Rows:
        # Only what is kept is counted: which others were scored depends on their order.
        self.latest = rows.select(_ranks(rows) < self.word_beam)
        self._record(self.latest)
        return self.latest

    def _floors(self, rows: Rows) -> np.ndarray:
        """For each place, the score to beat for room in its word beam."""
        floors = np.full(len(self.log_prefixes), -np.inf)
        last = rows.select(_ranks(rows) == self.word_beam_at(rows["places"]) - 1)
        floors[last["places"]] = last["log_p"]
        return floors


def _ranks(rows: Rows) -> np.ndarray:
    return ranks_within(rows["places"], rows["log_p"])


class PrefixFilter(Incremental):
    """A particle filter whose prefix probabilities are unbiased.

    A row's *mass* is the number of particles that it can expect. One under 1 is kept with that
    chance, and weighs the more for it.
    """

    def __init__(self, model: Rnng, text: Places, particles: int, rng: np.random.Generator) -> None:
        super().__init__(model, text)
        self.particles, self.rng = particles, rng

    def trees(self, **columns: float) -> Rows:
        return super().trees(log_mass=np.log(self.particles * _SPLIT_WITHIN_A_WORD), **columns)

    def expand(self, rows: Rows, waiting: Rows) -> Rows:
        (features, move_log_probs), words = self._read(rows), self.model.tensor(self.tokens(rows))
        # Mass goes only to allowed moves, so that a row with any keeps a successor.
        totals = np.logaddexp.reduce(move_log_probs, axis=1).clip(min=-1e30)
        log_masses = (rows["log_mass"] - totals)[:, None] + move_log_probs
        parents, moves = thin_moves(log_masses, rows["places"], self.rng)
        rows = Rows(rows.select(parents), moves=moves)
        rows["log_p"] += move_log_probs[parents, moves] - log_masses[parents, moves].clip(max=0)
        rows["log_mass"] = log_masses[parents, moves].clip(min=0)
        taking = self.model.tensor(parents[moves == GEN])
        word_log_probs = self.model.words.log_probs(features[taking], words[taking])
        rows["log_p"][moves == GEN] += word_log_probs.cpu().numpy()
        return rows

    def synchronize(self, rows: Rows) -> Rows:
        self._record(rows)
        rows = rows.select(np.lexsort((rows["log_p"], rows["places"])))
        log_masses = rows["log_p"] - self.log_prefixes[rows["places"]] + np.log(self.particles)
        rows["log_p"] -= log_masses.clip(max=0)
        rows["log_mass"] = log_masses.clip(min=0) + np.log(_SPLIT_WITHIN_A_WORD)
        self.latest = rows.select(thin(log_masses, rows["places"], self.rng))
        return self.latest
