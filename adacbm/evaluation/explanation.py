"""Why a model gave an image its class."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import softmax

from adacbm.evaluation.inputs import Picture


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    picture: Picture
    concepts: pd.DataFrame
    """A row for each concept of each class: `class`, `concept`, `contribution`, `cosine` and `excluded`."""
    bias: "pd.Series[float]"
    """By class."""

    @property
    def image(self) -> str:
        return self.picture.name

    @cached_property
    def logits(self) -> "pd.Series[float]":
        """For each class, its bias and the contributions of its concepts that are not excluded."""
        return (self._totals + self.bias).rename("logit")

    @cached_property
    def probabilities(self) -> "pd.Series[float]":
        return pd.Series(softmax(self.logits.to_numpy()), self.bias.index, name="probability")

    @property
    def prediction(self) -> str:
        return str(self.logits.idxmax())

    @property
    def runner_up(self) -> str:
        return str(self.logits.drop(self.prediction).idxmax())

    @property
    def lead(self) -> float:
        """Of the prediction's logit over the runner-up's."""
        return float(self.logits[self.prediction] - self.logits[self.runner_up])

    @cached_property
    def before(self) -> "Explanation":
        """The same image with no concept excluded."""
        return dataclasses.replace(self, concepts=self.concepts.assign(excluded=False))

    @property
    def excluded(self) -> list[str]:
        return list(dict.fromkeys(self.concepts["concept"][self.concepts["excluded"]]))

    @property
    def verdict(self) -> str:
        return self.with_probability(self.prediction)

    def with_probability(self, name: str) -> str:
        return f"{name} ({as_per_cent(self.probabilities[name])})"

    def top(self, count: int = 5) -> pd.DataFrame:
        """The predicted class's concepts, by falling contribution."""
        own = self._active[self._active["class"] == self.prediction]
        return own.sort_values("contribution", ascending=False, kind="stable").head(count)

    def contrast(self, count: int | None = None) -> pd.DataFrame:
        """The concepts of the prediction and of the runner-up, by the size of their share of the `lead`.

        What both classes get alike decides nothing. So the mean of their two totals is taken off each, in
        equal parts from its concepts. If one has no concept left, they have nothing in common. The shares
        and the difference in bias add up to the lead.
        """
        rivals = [self.prediction, self.runner_up]
        pair = self._active[self._active["class"].isin(rivals)]
        alike = self._totals[rivals].mean() if pair["class"].nunique() == 2 else 0.0
        common = alike / pair.groupby("class")["concept"].transform("size")
        sign = np.where(pair["class"] == self.prediction, 1, -1)
        shares = pair.assign(share=sign * (pair["contribution"] - common))
        return shares.sort_values("share", key=abs, ascending=False, kind="stable").iloc[:count]

    def __repr__(self) -> str:
        concepts = "; ".join(self.top(3)["concept"])
        return f"<{self.image}: {self.verdict}: {concepts}>"

    @cached_property
    def _active(self) -> pd.DataFrame:
        return self.concepts[~self.concepts["excluded"]].drop(columns="excluded")

    @cached_property
    def _totals(self) -> "pd.Series[float]":
        return self._active.groupby("class")["contribution"].sum().reindex(self.bias.index, fill_value=0.0)


def as_per_cent(probability: float) -> str:
    """Never rounded to a certainty."""
    if not 0.001 <= probability <= 0.999:
        return "< 0.1 %" if probability < 0.5 else "> 99.9 %"
    return f"{100 * probability:.1f} %"


def signed(value: float, digits: int = 2) -> str:
    return f"{value:+.{digits}f}".replace("-", "−")
