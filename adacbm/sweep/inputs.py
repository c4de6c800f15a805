"""The tensors that trials train on: embeddings from the cache, and the concepts selected from them."""

from collections.abc import Iterable

import numpy as np

from adacbm.concepts.candidates import Candidates, ConceptSet
from adacbm.concepts.selection import select
from adacbm.data.feature_set import FeatureSet
from adacbm.data.splits import SplitDataset
from adacbm.encoders.embedder import Embedder
from adacbm.encoders.sources import EncoderSource
from adacbm.errors import Absent, InputError
from adacbm.registry import SELECTIONS
from adacbm.runs.identity import Materials
from adacbm.sections import ConceptSettings
from adacbm.terminal import warn
from adacbm.training.events import Run


class InputLoader:
    """Cells with the same materials get the very same objects, so that an executor ships each once."""

    def __init__(self) -> None:
        self._features: dict[tuple[SplitDataset, EncoderSource], FeatureSet] = {}
        self._candidates: dict[Materials, Candidates] = {}
        self._concepts: dict[tuple[Materials, tuple[int, ...]], ConceptSet] = {}
        self._selected: dict[tuple[object, ...], ConceptSet] = {}
        self._revisions: dict[EncoderSource, str] = {}

    def load(self, needed: Iterable[Materials]) -> dict[Materials, Absent]:
        """Encodes what the cache lacks, one encoder at a time. Returns those whose encoder could not be had."""
        distinct, absent = list(dict.fromkeys(needed)), {}
        for source in dict.fromkeys(materials.encoder for materials in distinct):
            embedder = Embedder(source)
            for materials in (one for one in distinct if one.encoder == source):
                try:
                    self._load_one(materials, embedder)
                except Absent as error:
                    absent[materials] = error
            self._revisions[source] = embedder.revision
            embedder.unload()
        return absent

    def features(self, materials: Materials) -> FeatureSet:
        return self._features[materials.data, materials.encoder]

    def concepts(self, run: Run, materials: Materials) -> ConceptSet | None:
        if materials.pool is None:
            return None
        key = (materials, *_what_selection_reads(run))
        if key not in self._selected:
            self._selected[key] = self._select(run, materials)
        return self._selected[key]

    def revision(self, materials: Materials) -> str:
        return self._revisions[materials.encoder]

    def _select(self, run: Run, materials: Materials) -> ConceptSet:
        selection = select(self._candidates[materials], run.config, run.seed)
        chosen = tuple(selection.chosen)
        if (materials, chosen) not in self._concepts:
            for note in selection.notes:
                warn(f"{materials.data.dataset.name}: {note}")
            self._concepts[materials, chosen] = self._candidates[materials].take(chosen)
        return self._concepts[materials, chosen]

    def _load_one(self, materials: Materials, embedder: Embedder) -> None:
        by_phrase = embedder.phrases(materials.texts)
        if (key := (materials.data, materials.encoder)) not in self._features:
            self._features[key] = FeatureSet.of(materials.data, embedder.images(materials.data.dataset))
        if materials.pool is None:
            return
        features = self._features[key]
        embeddings = np.stack([by_phrase[concept.phrase] for concept in materials.pool.concepts])
        train = features.splits["train"]
        if train.features.shape[1] != embeddings.shape[1]:
            raise InputError(
                f"{materials.data.dataset.name}: its features have {train.features.shape[1]} dimensions, but "
                f"{materials.encoder.name} gives {embeddings.shape[1]}. Correct the file's 'encoder'."
            )
        self._candidates[materials] = Candidates(
            materials.pool.concepts, embeddings, features.classes, train, embedder
        )


def _what_selection_reads(run: Run) -> tuple[object, ...]:
    name = run.config[ConceptSettings].selection
    part = SELECTIONS[name]
    return name, None if part.ignores_seed else run.seed, *(run.config[section] for section in part.settings)
