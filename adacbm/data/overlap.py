"""Whether a model has already seen the images, or the patients, of an external test set."""

from collections.abc import Iterable

from adacbm.data.dataset import Dataset, Embeddings, Example
from adacbm.data.dicom import patient_group

UNCHECKED = "Overlap with the training data is unchecked"


def overlap(external: Dataset, trained_on: Dataset, seen: Iterable[Example]) -> list[str]:
    """Sentences with no id or path. None means that there is no overlap, by content or by group."""
    seen, size = list(seen), len(external.examples)
    digests, groups = {one.digest for one in seen}, {form for one in seen for form in _forms(one.group)}
    copies = sum(one.digest in digests for one in external.examples)
    relatives = sum(not groups.isdisjoint(_forms(one.group)) for one in external.examples)

    sentences = []
    if copies:
        sentences.append(
            f"{copies:,} of its {size:,} images are also in the training data, which flatters the scores."
        )
    if relatives > copies:
        sentences.append(
            f"{relatives:,} of its {size:,} images have a group (a patient or lesion) with the same id in the "
            "training data. Unless the two datasets merely number them alike, that flatters the scores."
        )
    if isinstance(external.content, Embeddings) != isinstance(trained_on.content, Embeddings):
        sentences.append(f"{UNCHECKED} by content, as only one of the two is a features file.")
    if not (groups and any(one.group for one in external.examples)):
        lacking = "this set" if groups else "the training data"
        sentences.append(f"{UNCHECKED} by patient, as {lacking} has no groups.")
    return sentences


def _forms(group: str | None) -> tuple[str, ...]:
    """A patient may be named by a manifest in one dataset, and by a DICOM tag in the other."""
    return (group, patient_group(group)) if group else ()
