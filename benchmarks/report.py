"""Figures, their targets, and Markdown."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Target(NamedTuple):
    must: float
    goal: float | None = None
    lower_is_better: bool = False

    def verdict(self, value: float) -> str:
        sign = -1 if self.lower_is_better else 1
        if sign * value < sign * self.must:
            return "**missed**"
        if self.goal is None:
            return "yes"
        return "goal" if sign * value >= sign * self.goal else "must"

    def bound(self, value: float | None, unit: str) -> str:
        relation = "≤" if self.lower_is_better else "≥"
        return "" if value is None else f"{relation} {figure(value)}{unit}"


class Comparison(NamedTuple):
    measure: str
    ours: float
    against: str
    theirs: float
    target: Target | None = None


class Figure(NamedTuple):
    measure: str
    value: float
    unit: str
    target: Target | None = None


def figure(value: float) -> str:
    """Three significant digits, or all that come before the point."""
    decimals = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"{round(value, max(0, decimals)):,.10g}"


def comparisons(*rows: Comparison) -> str:
    return table(
        ["Measure", "runmeter", "Against", "Its figure", "Ratio", "Must", "Goal", "Reached"],
        (
            [
                measure,
                figure(ours),
                against,
                figure(theirs),
                f"{figure(ours / theirs)}x",
                *_judged(ours / theirs, "x", target),
            ]
            for measure, ours, against, theirs, target in rows
        ),
    )


def figures(*rows: Figure) -> str:
    return table(
        ["Measure", "Figure", "Must", "Goal", "Reached"],
        (
            [measure, f"{figure(value)} {unit}", *_judged(value, f" {unit}", target)]
            for measure, value, unit, target in rows
        ),
    )


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _judged(value: float, unit: str, target: Target | None) -> list[str]:
    if target is None:
        return ["", "", ""]
    return [target.bound(target.must, unit), target.bound(target.goal, unit), target.verdict(value)]
