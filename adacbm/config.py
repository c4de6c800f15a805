"""Every setting of a run, with its default. The defaults of the model and its training are the paper's."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar

from adacbm.registry import MODELS, SELECTIONS, Part, Registry
from adacbm.settings import Section, Setting, Value, setting

MAX_SEED = 2**32 - 1

AnySection = TypeVar("AnySection", bound=Section)


@dataclass(frozen=True)
class RunSettings(Section):
    dataset: str = setting("phantom")
    encoder: str = setting("siglip-b16")
    model: str = setting("adacbm", choices=MODELS)


@dataclass(frozen=True)
class SplitSettings(Section):
    prefix = "split."
    source: str = setting("given", choices=("given", "grouped", "paper"))
    val_fraction: float = setting(0.1, minimum=0, below=1)
    test_fraction: float = setting(0.2, above=0, below=1)
    seed: int = setting(0, minimum=0, maximum=MAX_SEED)


@dataclass(frozen=True)
class ConceptSettings(Section):
    prefix = "concepts."
    pool: str = setting("bundled")
    drop_class_names: bool = setting(True)
    selection: str = setting("utility", choices=SELECTIONS)


@dataclass(frozen=True)
class CountSettings(Section):
    prefix = "concepts."
    k: int = setting(10, minimum=1, maximum=10_000)


@dataclass(frozen=True)
class UtilitySettings(CountSettings):
    gamma: float = setting(0.9, minimum=0, maximum=1)


@dataclass(frozen=True)
class SubmodularSettings(CountSettings):
    discriminability_weight: float = setting(1e7, minimum=0, maximum=1e15)
    coverage_weight: float = setting(0.1, minimum=0, maximum=1e15)


@dataclass(frozen=True)
class FilterSettings(CountSettings):
    max_characters: int = setting(0, minimum=0)
    """0 is no limit."""
    class_cosine: float = setting(0.85, above=0, maximum=1)
    pair_cosine: float = setting(0.9, above=0, maximum=1)
    drop_fraction: float = setting(0.25, minimum=0, below=1)


@dataclass(frozen=True)
class AdapterSettings(Section):
    prefix = "adapter."
    position: str = setting("image", choices=("image", "text", "both", "none"))
    layers: int = setting(1, minimum=1, maximum=100, ignored_when={"adapter.position": "none"})


@dataclass(frozen=True)
class TrainSettings(Section):
    prefix = "train."
    epochs: int = setting(100, minimum=1, maximum=1_000_000)
    lr: float = setting(5e-4, above=0)
    batch_size: int = setting(256, minimum=1, maximum=10_000_000)
    weight_decay: float = setting(1e-4, minimum=0)
    class_weights: str = setting("none", choices=("none", "balanced"))


MODELS["adacbm"] = Part("adacbm.models.adacbm:build", (ConceptSettings, AdapterSettings, TrainSettings))

SELECTIONS["utility"] = Part("adacbm.concepts.utility:by_utility", (UtilitySettings,))
SELECTIONS["submodular"] = Part("adacbm.concepts.submodular:by_submodular", (SubmodularSettings,))
SELECTIONS["label_free"] = Part(
    "adacbm.concepts.label_free:by_filters", (FilterSettings,), reads_class_names=True
)
SELECTIONS["random"] = Part("adacbm.concepts.controls:at_random", (CountSettings,))
SELECTIONS["all"] = Part("adacbm.concepts.controls:whole_pool")

_COMMON = (RunSettings, SplitSettings)


def known_settings(sections: tuple[type[Section], ...] = _COMMON) -> dict[str, Setting]:
    """The settings of every registered part, by dotted key."""
    known: dict[str, Setting] = {}
    for section in sections:
        for key, declared in section.declared().items():
            known[key] = declared
            if isinstance(declared.choices, Registry):
                for part in declared.choices.values():
                    known |= known_settings(part.settings)
    return known


def deciding_settings() -> set[str]:
    """Those on which it depends which others a run reads."""
    known = known_settings()
    choose_parts = {key for key, declared in known.items() if isinstance(declared.choices, Registry)}
    return choose_parts.union(*(declared.ignored_when for declared in known.values()))


def _in_use(
    values: Mapping[str, Value], sections: tuple[type[Section], ...]
) -> Iterator[tuple[str, Setting]]:
    for section in sections:
        for key, declared in section.declared().items():
            if declared.ignored_when and declared.ignored_when.items() <= values.items():
                continue
            yield key, declared
            if isinstance(declared.choices, Registry):
                yield from _in_use(values, declared.choices[str(values.get(key, declared.default))].settings)


@dataclass(frozen=True)
class RunConfig:
    """A run's settings except its seed, by dotted key. `config[TrainSettings].lr` reads one, typed."""

    values: Mapping[str, Value]

    @classmethod
    def resolve(cls, given: Mapping[str, Value]) -> "RunConfig":
        """Fills in the defaults, and leaves out what the chosen parts ignore."""
        return cls({key: given.get(key, declared.default) for key, declared in _in_use(given, _COMMON)})

    def __getitem__(self, section: type[AnySection]) -> AnySection:
        return section.read(self.values)

    def departures(self) -> dict[str, Value]:
        """The settings that are not at their default."""
        in_use = _in_use(self.values, _COMMON)
        return {key: self.values[key] for key, declared in in_use if self.values[key] != declared.default}

    def versions(self) -> dict[str, int]:
        """The version of each chosen part, by the key that chose it."""
        return {
            key: declared.choices[str(self.values[key])].version
            for key, declared in _in_use(self.values, _COMMON)
            if isinstance(declared.choices, Registry)
        }
