"""Training and dev data in a model's own symbols."""

import hashlib
from collections.abc import Sequence

import numpy as np

from rnnglm.models.base import LanguageModel
from rnnglm.progress import logger
from treebanks import InputError, Sentence


class Corpus:
    def __init__(
        self, model: LanguageModel, sentences: Sequence[Sentence], *, is_dev: bool
    ) -> None:
        """Dev trees that the model cannot generate are left out of early stopping, aloud."""
        self.examples: list[np.ndarray] = []
        lengths, refusals = [], []
        for sentence in sentences:
            try:
                self.examples.append(model.encode(sentence))
                lengths.append(len(sentence.words))
            except InputError as refusal:
                refusals.append(refusal)
        if refusals and not (is_dev and self.examples):
            raise refusals[0]
        if refusals:
            logger.warning(
                f"Early stopping leaves out {len(refusals)} of {len(sentences)} dev trees. "
                f"The first is {refusals[0]}"
            )
        self.words = np.array(lengths)
        self.mean_words = float(self.words.mean())

    @property
    def hash(self) -> str:
        return hashlib.sha256(np.concatenate(self.examples).tobytes()).hexdigest()[:12]
