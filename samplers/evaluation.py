"""The perplexity of any model on a text, and of several side by side."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rnnglm.comparison import Comparison
from rnnglm.folder import ModelFolder, PathLike, load
from rnnglm.models.base import LanguageModel
from rnnglm.progress import logger
from rnnglm.results import Perplexity
from rnnglm.rnng.model import Rnng
from rnnglm.scoring import score
from rnnglm.settings import SamplingSettings
from samplers.estimator import estimate
from samplers.guided import GuidedProposal
from treebanks import Input, InputError, ReadOptions, Sentence, read_sentences

PROPOSALS = {GuidedProposal.name: GuidedProposal}


def perplexity(
    folder: PathLike,
    text: Input,
    *,
    device: str = "auto",
    read: ReadOptions | None = None,
    **settings: Any,
) -> Perplexity:
    """The perplexity of the words of `text`: exact for a linear model, and summed over trees
    by importance sampling for an RNNG. `settings` are `proposal`, `samples` and `seed`."""
    sampling = SamplingSettings(**settings)
    return _Evaluator(folder, device, sampling).run(read_sentences(text, read))


def compare(
    folders: Sequence[PathLike],
    text: Input,
    *,
    device: str = "auto",
    read: ReadOptions | None = None,
    **settings: Any,
) -> Comparison:
    """The `perplexity` of each model, with a paired bootstrap interval on each difference."""
    sampling = SamplingSettings(**settings)
    if len({Path(folder).resolve() for folder in folders}) != len(folders) or not folders:
        raise InputError("name each model folder once")
    evaluators = {str(folder): _Evaluator(folder, device, sampling) for folder in folders}
    _check_one_vocabulary({name: each.model for name, each in evaluators.items()})
    sentences = read_sentences(text, read)
    results = {name: each.run(sentences) for name, each in evaluators.items()}
    return Comparison.of(results, sampling.seed)


def _check_one_vocabulary(models: dict[str, LanguageModel]) -> None:
    if len({model.vocabulary.hash for model in models.values()}) > 1:
        found = (
            f"{name} has {len(m.vocabulary):,} tokens ({m.vocabulary.hash})"
            for name, m in models.items()
        )
        raise InputError(
            f"perplexities compare only under one vocabulary, but {', '.join(found)}. "
            "Train on the same text with the same --min-count and --vocabulary"
        )


class _Evaluator:
    """Loads everything first, so that a bad folder is found before any long computation."""

    def __init__(self, folder: PathLike, device: str, settings: SamplingSettings) -> None:
        self.model, self.settings = load(folder, device), settings
        if ModelFolder(folder).checkpoint.exists():
            logger.warning(f"{folder}: its training is unfinished; this is the best model so far")
        self.proposal = None
        if isinstance(self.model, Rnng):
            self.proposal = PROPOSALS[settings.proposal].load(folder, self.model)

    def run(self, sentences: Sequence[Sentence]) -> Perplexity:
        if self.proposal is None:
            return score(self.model, sentences)
        started, settings = time.monotonic(), self.settings
        rng = np.random.default_rng(settings.seed)
        log_probs, sampling = estimate(self.proposal, sentences, settings.samples, rng)
        method = {"proposal": settings.proposal, "samples": settings.samples, "seed": settings.seed}
        return Perplexity.of(
            self.model, sentences, log_probs, time.monotonic() - started, method, sampling
        )
