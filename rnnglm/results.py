"""The one result type for every model's perplexity."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rnnglm.version import __version__
from treebanks import Sentence

if TYPE_CHECKING:
    from rnnglm.models.base import LanguageModel

_FEW_TREES = 10
_NOTABLE_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Sampling:
    """How sure each sentence's estimate is. Both fields are [sentences]."""

    variances: np.ndarray
    """Of the log probability, from one sampling seed to another."""
    effective_sizes: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Perplexity:
    """exp(-log likelihood / words). Words exclude the end marker, whose cost is included."""

    sentences: Sequence[Sentence]
    log_probs: np.ndarray
    """In nats: [sentences]."""
    unknown_words: np.ndarray
    seconds: float
    signature: str
    sampling: Sampling | None = None
    """None when the log probabilities are exact."""

    @staticmethod
    def of(
        model: "LanguageModel",
        sentences: Sequence[Sentence],
        log_probs: np.ndarray,
        seconds: float,
        method: Mapping[str, object],
        sampling: Sampling | None = None,
    ) -> "Perplexity":
        parts = {
            "model": model.name,
            "vocab": model.vocabulary.hash,
            "count": "words",
            **method,
            "version": __version__,
        }
        signature = "|".join(f"{key}:{value}" for key, value in parts.items())
        unknown = np.array([model.vocabulary.count_unknown(each.words) for each in sentences])
        return Perplexity(sentences, log_probs, unknown, seconds, signature, sampling)

    @property
    def lengths(self) -> np.ndarray:
        return np.array([len(sentence.words) for sentence in self.sentences])

    @property
    def words(self) -> int:
        return int(self.lengths.sum())

    @property
    def log_likelihood(self) -> float:
        return float(self.log_probs.sum())

    @property
    def perplexity(self) -> float:
        return float(np.exp(-self.log_likelihood / self.words))

    @property
    def monte_carlo_error(self) -> float:
        """The standard error of the perplexity that is due to sampling trees."""
        variance = self.sampling.variances.sum() if self.sampling else 0
        return self.perplexity * math.sqrt(variance) / self.words

    @property
    def caveat(self) -> str | None:
        """Says so if few trees carry the estimate, which is when its bias is large."""
        if not self.sampling:
            return None
        thin = self.sampling.effective_sizes < _FEW_TREES
        share = self.lengths[thin].sum() / self.words
        if share < _NOTABLE_SHARE:
            return None
        return (
            f"{share:.0%} of the words are in sentences with an effective sample size under "
            f"{_FEW_TREES}, so this perplexity is too high, by an amount that no stated error "
            "or interval includes. Rerun with more --samples to see how far it falls."
        )

    def as_dict(self) -> dict[str, Any]:
        summary: dict[str, Any] = {
            "perplexity": self.perplexity,
            "log_likelihood": self.log_likelihood,
            "words": self.words,
            "sentences": len(self.sentences),
            "unknown_words": int(self.unknown_words.sum()),
            "seconds": self.seconds,
            "signature": self.signature,
        }
        if self.sampling:
            summary["monte_carlo_error"] = self.monte_carlo_error
            summary["median_effective_sample_size"] = float(
                np.median(self.sampling.effective_sizes)
            )
            summary["min_effective_sample_size"] = float(self.sampling.effective_sizes.min())
        if self.caveat:
            summary["caveat"] = self.caveat
        return summary

    def per_sentence(self) -> Iterator[dict[str, Any]]:
        """One row for each sentence, with its place and spelling in the input."""
        for index, sentence in enumerate(self.sentences):
            file, line = sentence.origin or ("", index + 1)
            row: dict[str, Any] = {
                "file": file,
                "line": line,
                "words": len(sentence.words),
                "unknown_words": int(self.unknown_words[index]),
                "log_likelihood": float(self.log_probs[index]),
            }
            if self.sampling:
                row["monte_carlo_error"] = math.sqrt(self.sampling.variances[index])
                row["effective_sample_size"] = float(self.sampling.effective_sizes[index])
            yield {**row, "sentence": " ".join(sentence.words)}

    def __repr__(self) -> str:
        error = f" ± {self.monte_carlo_error:.2f} (Monte Carlo)" if self.sampling else ""
        return f"perplexity {self.perplexity:.2f}{error} on {self.words:,} words [{self.signature}]"
