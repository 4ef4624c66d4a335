"""Importance sampling: p(s) is estimated by the mean of p(s, t) / q(t | s) over draws from q."""

from collections.abc import Callable, Sequence

import numpy as np

from rnnglm.progress import Progress
from rnnglm.results import Sampling
from samplers.proposal import Proposal
from treebanks import InputError, Sentence, Tree

LogJoint = Callable[[list[Tree]], np.ndarray]


def estimate(
    proposal: Proposal,
    sentences: Sequence[Sentence],
    samples: int,
    rng: np.random.Generator,
    log_joint: LogJoint | None = None,
) -> tuple[np.ndarray, Sampling]:
    """The estimate of log p(s) for each sentence, and how sure it is.

    Its exponential is unbiased, so it is itself too low on average. `log_joint` gives
    log p(s, t), and is not needed if the proposal yields that. Memory does not grow with
    `samples`.
    """
    if samples < 2:
        raise InputError(f"--samples must be at least 2, not {samples}")
    # The logs of the sums of the weights and of their squares.
    log_sums = np.full((len(sentences), 2), -np.inf)
    total_work, work = samples * sum(len(sentence.words) for sentence in sentences), 0
    with Progress("Sampling trees") as progress:
        for draws in proposal.sample(sentences, samples, rng):
            log_p = log_joint(draws.trees()) if log_joint else draws.log_p
            if log_p is None:
                raise TypeError(
                    f"the {proposal.name} proposal needs a log_joint to score its trees"
                )
            terms = np.outer(log_p - draws.log_q, [1, 2]) + np.log(draws.counts)[:, None]
            log_sums[draws.sentence] = np.logaddexp(
                log_sums[draws.sentence], np.logaddexp.reduce(terms)
            )
            work += draws.counts.sum() * len(sentences[draws.sentence].words)
            progress.show(work / total_work)
    log_weight, log_square = log_sums.T
    effective_sizes = np.exp(2 * log_weight - log_square).clip(1, samples)
    # The delta method: Var(log mean) is about Var(weight) / (samples * mean ** 2).
    variances = (samples / effective_sizes - 1) / (samples - 1)
    return log_weight - np.log(samples), Sampling(variances, effective_sizes)
