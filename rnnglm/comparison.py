"""Several models on one text, with paired bootstrap intervals."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from itertools import combinations
from typing import Any

import numpy as np

from rnnglm.results import Perplexity

_RESAMPLES = 10_000
Interval = tuple[float, float]


@dataclass(frozen=True)
class Difference:
    first: str
    second: str
    difference: float
    """The first's perplexity minus the second's."""
    interval: Interval
    monte_carlo_error: float
    sampling_interval: Interval
    """Where the exact difference on this very text lies."""
    overall_interval: Interval
    """`interval`, widened on each side as far as `sampling_interval` reaches."""


@dataclass(frozen=True)
class Comparison:
    """Intervals are 95% and show what another draw of test sentences could change."""

    results: Mapping[str, Perplexity]
    intervals: Mapping[str, Interval]
    differences: list[Difference]

    @staticmethod
    def of(results: Mapping[str, Perplexity], seed: int = 0) -> "Comparison":
        """`results` must be for the same sentences under the same vocabulary."""
        lengths = next(iter(results.values())).lengths
        table = np.stack([lengths, *(result.log_probs for result in results.values())])
        rng, count = np.random.default_rng(seed), len(lengths)
        draws = (
            np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(_RESAMPLES)
        )
        words, *log_likelihoods = np.array([table @ times for times in draws]).T
        resampled = dict(zip(results, np.exp(-np.array(log_likelihoods) / words), strict=True))
        differences = [
            _difference(first, second, results, _interval(resampled[first] - resampled[second]))
            for first, second in combinations(results, 2)
        ]
        return Comparison(
            results, {name: _interval(resampled[name]) for name in results}, differences
        )

    def as_dict(self) -> dict[str, Any]:
        return {
            "models": [
                {"name": name, **result.as_dict(), "interval": self.intervals[name]}
                for name, result in self.results.items()
            ],
            "differences": [asdict(difference) for difference in self.differences],
        }

    def __str__(self) -> str:
        rows = [("", "perplexity", "test-set interval", "sampling interval", "both")]
        for name, result in self.results.items():
            value, interval, sampling = (
                result.perplexity,
                self.intervals[name],
                result.sampling_interval,
            )
            rows.append(_row(name, value, interval, sampling))
        for each in self.differences:
            name = f"{each.first} - {each.second}"
            rows.append(_row(name, each.difference, each.interval, each.sampling_interval, "+"))
        width = max(len(row[0]) for row in rows)
        any_result = next(iter(self.results.values()))
        return "\n".join(
            [
                *(f"{a:<{width}}  {b:>10}  {c:>18}  {d:>18}  {e:>18}" for a, b, c, d, e in rows),
                "",
                f"{len(any_result.sentences):,} sentences, {any_result.words:,} words. "
                "Intervals are 95%. Test set: a paired bootstrap over sentences.",
                "Sampling: the noise and bias of summing over trees.",
                *(f"{name}: {result.signature}" for name, result in self.results.items()),
                *(f"\n{name}: {each.caveat}" for name, each in self.results.items() if each.caveat),
            ]
        )


def _interval(values: np.ndarray) -> Interval:
    low, high = np.percentile(values, [2.5, 97.5]).tolist()
    return low, high


def _difference(
    first: str, second: str, results: Mapping[str, Perplexity], interval: Interval
) -> Difference:
    one, other = results[first], results[second]
    difference = one.perplexity - other.perplexity
    (low, high), (other_low, other_high) = one.sampling_interval, other.sampling_interval
    sampling = low - other_high, high - other_low
    error = float(np.hypot(one.monte_carlo_error, other.monte_carlo_error))
    overall = _overall(difference, interval, sampling)
    return Difference(first, second, difference, interval, error, sampling, overall)


def _overall(value: float, interval: Interval, sampling: Interval) -> Interval:
    return interval[0] + sampling[0] - value, interval[1] + sampling[1] - value


def _row(
    name: str, value: float, interval: Interval, sampling: Interval, sign: str = ""
) -> tuple[str, str, str, str, str]:
    test_set, summed, both = (
        f"{low:{sign}.2f} to {high:{sign}.2f}"
        for low, high in (interval, sampling, _overall(value, interval, sampling))
    )
    return (
        name,
        f"{value:{sign}.2f}",
        test_set,
        "exact" if sampling[0] == sampling[1] else summed,
        both,
    )
