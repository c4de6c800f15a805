"""Explanations in the terminal."""

from collections.abc import Sequence

from adacbm.cli.grids import print_grid
from adacbm.evaluation.explanation import Explanation, as_per_cent, signed
from adacbm.reporting.notices import ABOUT_CONCEPTS, ABOUT_SHARES, NOT_A_DEVICE
from adacbm.terminal import say


def show_explanations(explanations: Sequence[Explanation], total: int, top: int) -> None:
    for explanation in explanations:
        _show(explanation, top)
    if total > len(explanations):
        say(f"and {total - len(explanations):,} more\n")
    for note in (ABOUT_SHARES, ABOUT_CONCEPTS, NOT_A_DEVICE):
        say(note, style="dim")


def _show(case: Explanation, top: int) -> None:
    say(f"{case.image}: {case.verdict}, ahead of {case.with_probability(case.runner_up)}", style="bold")
    if case.excluded:
        say(f"Excluded: {'; '.join(case.excluded)}. Before that: {case.before.verdict}.\n")
        before, after = case.before.probabilities, case.probabilities
        changes = [[name, as_per_cent(before[name]), as_per_cent(after[name])] for name in after.index]
        print_grid([["class", "before", "after"], *changes], labels=1)
    say()
    own = [
        [row["concept"], signed(row["contribution"]), signed(row["cosine"], 3)]
        for row in case.top(top).to_dict("records")
    ]
    print_grid([[f"top concepts of {case.prediction}", "contribution", "cosine"], *own], labels=1)
    say()
    largest = case.contrast(top)
    shares = [[row["concept"], row["class"], signed(row["share"])] for row in largest.to_dict("records")]
    rest = ["the other concepts and the bias", "", signed(case.lead - largest["share"].sum())]
    header = [f"for {case.prediction} (+) or {case.runner_up} (−)", "concept of", "share"]
    print_grid([header, *shares, rest, ["lead", "", signed(case.lead)]], labels=2)
    say()
