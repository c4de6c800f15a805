"""What starts an item in an LLM's list, and the starts of phrases that only look like that."""

import itertools
import re

# A number is a marker only with its punctuation, and then not in "1.5 mm" or "2 - 3 lobes".
MARKER = re.compile(
    r"""[-*+–—]\s+ | -(?=[^\W\d]) | [•◦▪●‣·]\s* | <li>
    | (?:\*\*|\#+\s*)? (?:(?:Sentence|Phrase|Concept)\s)? [(\[]?\d{1,3}
      (?:[.)\]]\)?(?:\*\*)?(?:\s+|$|(?=[^\W\d])) | (?::|\s[-–—])\s+(?!\d))
    | \(?[a-z]\)\s+ | [A-Z]\)\s+""",
    re.VERBOSE,
)
_LETTER = re.compile(r"^(\W*)([a-z])\.(?=\s)")
_QUANTITY = re.compile(r"\s*>=?\s*\.?\d")


def without_marker(text: str) -> str:
    for _ in range(2):  # As in "- 1. red".
        if marker := MARKER.match(text):
            text = "**" * (marker[0].count("**") % 2) + text[marker.end() :]
    return text


def with_letters_marked(lines: list[str]) -> list[str]:
    """`a.` becomes the marker `a)` only in a sequence: alone, it is as in "c. diff"."""
    letters = [(at, ord(found[2])) for at, line in enumerate(lines) if (found := _LETTER.match(line))]
    pairs = itertools.pairwise(letters)
    listed = {at for (one, a), (other, b) in pairs if b == a + 1 for at in (one, other)}
    return [_LETTER.sub(r"\1\2)", line) if at in listed else line for at, line in enumerate(lines)]


def unquoted(lines: list[str]) -> list[str]:
    """Without the `>` of a block quote. Lines that all go on as in "> 6 mm" are none."""
    result: list[str] = []
    for has_sign, group in itertools.groupby(lines, lambda line: line.lstrip().startswith("> ")):
        block = list(group)
        bare = [line.lstrip().removeprefix("> ") for line in block]
        is_quote = has_sign and (any(map(MARKER.match, bare)) or not all(map(_QUANTITY.match, block)))
        result += bare if is_quote else block
    return result
