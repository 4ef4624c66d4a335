"""SyntaxGym's prediction formulas, such as `[(6;%match%) + 1] < (6;%mismatch%)`."""

import operator
import re
from collections.abc import Callable, Mapping

import numpy as np

Regions = Mapping[tuple[str, str], float]
"""Surprisal by region number, or * for the whole sentence, and condition."""

_TOKEN = re.compile(r"\(\s*(\d+|\*)\s*;\s*%([^%]+)%\s*\)|(\d+\.?\d*|\.\d+)|(\S)")
# Each operator's precedence and meaning. Equality has SyntaxGym's own tolerance.
_OPERATORS: dict[str, tuple[int, Callable[[float, float], float]]] = {
    "&": (1, lambda left, right: left and right),
    "|": (1, lambda left, right: left or right),
    "<": (2, operator.lt),
    ">": (2, operator.gt),
    "=": (2, lambda left, right: bool(np.isclose(left, right, rtol=1e-5, atol=1e-3))),
    "+": (3, operator.add),
    "-": (3, operator.sub),
}
_CLOSING = {"]": "[", ")": "("}


class Formula:
    """Parsed into postfix order by the shunting-yard algorithm. Raises `ValueError`."""

    def __init__(self, text: str) -> None:
        self._postfix: list[tuple[str, str] | float | str] = []
        pending: list[str] = []
        wants_value = True
        for region, condition, number, sign in _TOKEN.findall(text):
            if wants_value and not sign:
                self._postfix.append(float(number) if number else (region, condition))
                wants_value = False
            elif wants_value and sign in _CLOSING.values():
                pending.append(sign)
            elif wants_value and sign == "-":
                self._postfix.append(0.0)
                pending.append(sign)
            elif not wants_value and sign in _OPERATORS:
                self._apply(pending, _OPERATORS[sign][0])
                pending.append(sign)
                wants_value = True
            elif not wants_value and sign in _CLOSING:
                self._apply(pending, 0)
                if not pending or pending.pop() != _CLOSING[sign]:
                    raise ValueError(f"{sign} closes nothing")
            else:
                raise ValueError(f"{sign or number or condition!r} is out of place")
        self._apply(pending, 0)
        if pending or wants_value:
            raise ValueError("it ends too soon")
        if self._postfix[-1] not in ("&", "|", "<", ">", "="):
            raise ValueError("it compares nothing")

    def _apply(self, pending: list[str], precedence: int) -> None:
        while pending and pending[-1] in _OPERATORS and _OPERATORS[pending[-1]][0] >= precedence:
            self._postfix.append(pending.pop())

    @property
    def regions(self) -> set[tuple[str, str]]:
        return {token for token in self._postfix if isinstance(token, tuple)}

    def holds(self, surprisals: Regions) -> bool:
        values: list[float] = []
        for token in self._postfix:
            if isinstance(token, str):
                values[-2:] = [_OPERATORS[token][1](*values[-2:])]
            else:
                values.append(surprisals[token] if isinstance(token, tuple) else token)
        return bool(values[0])
