"""Choosing images for a split, a fold or a subset. Each shuffle is a hash, which no library's version can change."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence

from adacbm.data.dataset import Example
from adacbm.files import digest

MIN_TRAINING_IMAGES = 2  # Welch's t needs a variance.


class Carver:
    def __init__(self, cases_of: Callable[[Sequence[Example]], list[str]], seed: int) -> None:
        """`cases_of` names, for each example, what must stay together."""
        self._cases_of, self._seed = cases_of, seed

    def carve(
        self, examples: list[Example], wanted: Mapping[str, float]
    ) -> tuple[list[Example], list[Example]]:
        """The rest, and whole cases that hold about the wanted number of each class."""
        cases = _Cases(examples, self._cases_of(examples))
        left, taken, chosen = cases.totals.copy(), Counter[str](), set()
        for case in sorted(cases.counts, key=lambda case: (cases.rarity(case), self._place(case))):
            counts, label = cases.counts[case], cases.rarest[case]
            comes_closer = taken[label] + counts[label] / 2 < wanted[label]
            leaves_enough = all(left[name] - count >= MIN_TRAINING_IMAGES for name, count in counts.items())
            if leaves_enough and (comes_closer or not taken[label]):
                chosen.add(case)
                taken.update(counts)
                left.subtract(counts)
        return cases.divided(chosen)

    def fold(self, examples: list[Example], folds: int, fold: int) -> tuple[list[Example], list[Example]]:
        """The rest, and one fold. Each case in turn joins the fold that has the fewest of its rarest class."""
        cases = _Cases(examples, self._cases_of(examples))

        def turn(case: str) -> tuple[int, int, str]:
            # Large cases go first, so that small ones can even the folds out; within a factor of two the seed decides.
            return cases.rarity(case), -cases.counts[case].total().bit_length(), self._place(case)

        held, chosen = [Counter[str]() for _ in range(folds)], set()
        for case in sorted(cases.counts, key=turn):
            *_, emptiest = min((one[cases.rarest[case]], one.total(), at) for at, one in enumerate(held))
            held[emptiest].update(cases.counts[case])
            if emptiest == fold:
                chosen.add(case)
        return cases.divided(chosen)

    def subset(self, examples: list[Example], fraction: float, shots: int | None) -> list[Example]:
        """Of each class the start of a fixed order, so that a smaller subset lies within a larger one.

        A fraction stands for fewer patients, so it takes case after case. Shots come from as many as there are.
        """
        cases = self._cases_of(examples)
        by_class: dict[str, list[int]] = defaultdict(list)
        for _, _, at in sorted(
            (self._place(case), self._place(examples[at].digest), at) for at, case in enumerate(cases)
        ):
            by_class[examples[at].label].append(at)

        chosen = []
        for members in by_class.values():
            size = max(math.floor(fraction * len(members) + 0.5), MIN_TRAINING_IMAGES)
            seen, turns = Counter[str](), {}
            for at in members[:size]:
                turns[at] = seen[cases[at]]
                seen[cases[at]] += 1
            chosen += sorted(turns, key=turns.__getitem__)[:shots]
        return [examples[at] for at in sorted(chosen)]

    def _place(self, name: str) -> str:
        return digest(f"{self._seed} {name}".encode())


class _Cases:
    def __init__(self, examples: list[Example], cases: list[str]) -> None:
        self._members = list(zip(cases, examples, strict=True))
        self.totals = Counter(example.label for example in examples)
        self.counts: dict[str, Counter[str]] = defaultdict(Counter)
        for case, example in self._members:
            self.counts[case][example.label] += 1
        self.rarest = {
            case: min(counts, key=lambda label: (self.totals[label], label))
            for case, counts in self.counts.items()
        }

    def rarity(self, case: str) -> int:
        """Rare classes choose first."""
        return self.totals[self.rarest[case]]

    def divided(self, chosen: set[str]) -> tuple[list[Example], list[Example]]:
        rest = [example for case, example in self._members if case not in chosen]
        return rest, [example for case, example in self._members if case in chosen]
