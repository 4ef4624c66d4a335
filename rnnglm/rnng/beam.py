"""Word-synchronous beam search with fast-tracking (Stern, Fried and Klein 2017)."""

import numpy as np

from rnnglm.rnng.model import Rnng
from rnnglm.rnng.search import Rows, Search
from rnnglm.rnng.text import Text
from rnnglm.rnng.transitions import GEN


class BeamSearch(Search):
    """Keeps `beam` hypotheses after each bracket and `word_beam` after each word.

    Every hypothesis that takes the word is fast-tracked: it competes only with others that
    have. Scores never rise, so one that falls below a full word beam is dropped at no loss,
    and the search for a word ends when none is left above it.
    """

    def __init__(self, model: Rnng, text: Text, beam: int, word_beam: int) -> None:
        super().__init__(model, text)
        self.beam, self.word_beam = beam, word_beam

    def trees(self) -> Rows:
        """Up to `word_beam` distinct trees for each sentence, with `log_p`."""
        return self.run(self.text.starts, log_p=0.0)

    def expand(self, rows: Rows, waiting: Rows) -> Rows:
        model, engine, places = self.model, self.engine, rows["places"]
        engine.compute()
        features, shape = (
            model.features(engine, rows["states"]),
            engine.forest.shape(rows["states"]),
        )
        move_log_probs = model.move_log_probs(features, model.transitions.legal(shape))
        scores = rows["log_p"][:, None] + move_log_probs.cpu().numpy()
        scores[~model.transitions.completable(shape, self.text.words_left[places])] = -np.inf

        # A cheap bound on the word's probability spares most hypotheses the whole softmax.
        sentences, words = self.sentences(rows), model.tensor(self.text.next_words[places])
        floors = self._floors(waiting["log_p"], self.sentences(waiting))[sentences]
        hopeful = np.flatnonzero(scores[:, GEN] > floors)
        for log_probs in (model.words.log_prob_bounds, model.words.log_probs):
            chosen = model.tensor(hopeful)
            totals = scores[hopeful, GEN] + log_probs(features[chosen], words[chosen]).cpu().numpy()
            hopeful, totals = (x[totals > floors[hopeful]] for x in (hopeful, totals))
        taking = rows.select(hopeful)
        taking.update(log_p=totals, moves=np.full_like(hopeful, GEN))

        both = waiting.join(taking)
        scores[:, GEN] = -np.inf
        floors = self._floors(both["log_p"], self.sentences(both))[sentences]
        parents, moves = np.nonzero(scores > floors[:, None])
        kept = _ranks(scores[parents, moves], sentences[parents]) < self.beam
        successors = rows.select(parents[kept])
        successors.update(log_p=scores[parents[kept], moves[kept]], moves=moves[kept])
        return successors.join(taking)

    def synchronize(self, rows: Rows) -> Rows:
        return rows.select(_ranks(rows["log_p"], self.sentences(rows)) < self.word_beam)

    def _floors(self, scores: np.ndarray, sentences: np.ndarray) -> np.ndarray:
        """For each sentence, the score to beat for a place in the word beam."""
        floors = np.full(len(self.text.lengths), -np.inf)
        is_last = _ranks(scores, sentences) == self.word_beam - 1
        floors[sentences[is_last]] = scores[is_last]
        return floors


def _ranks(scores: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each score's rank within its group; the highest has 0."""
    order = np.lexsort((-scores, groups))
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - groups[order].searchsorted(groups[order])
    return ranks
