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
            Difference(
                first,
                second,
                results[first].perplexity - results[second].perplexity,
                _interval(resampled[first] - resampled[second]),
                float(
                    np.hypot(results[first].monte_carlo_error, results[second].monte_carlo_error)
                ),
            )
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
        rows = [
            _row(name, result.perplexity, self.intervals[name], result.monte_carlo_error)
            for name, result in self.results.items()
        ] + [
            _row(
                f"{each.first} - {each.second}",
                each.difference,
                each.interval,
                each.monte_carlo_error,
                "+",
            )
            for each in self.differences
        ]
        rows.insert(0, ("", "perplexity", "95% interval", "Monte Carlo error"))
        width = max(len(row[0]) for row in rows)
        any_result = next(iter(self.results.values()))
        return "\n".join(
            [
                *(f"{a:<{width}}  {b:>10}  {c:>18}  {d:>17}" for a, b, c, d in rows),
                "",
                f"{len(any_result.sentences):,} sentences, {any_result.words:,} words. "
                "Intervals are from a paired bootstrap over sentences.",
                *(f"{name}: {result.signature}" for name, result in self.results.items()),
                *(f"\n{name}: {each.caveat}" for name, each in self.results.items() if each.caveat),
            ]
        )


def _interval(values: np.ndarray) -> Interval:
    low, high = np.percentile(values, [2.5, 97.5]).tolist()
    return low, high


def _row(
    name: str, value: float, interval: Interval, error: float, sign: str = ""
) -> tuple[str, ...]:
    low, high = interval
    shown_error = f"{error:.3f}" if error else "none"
    return name, f"{value:{sign}.2f}", f"{low:{sign}.2f} to {high:{sign}.2f}", shown_error
