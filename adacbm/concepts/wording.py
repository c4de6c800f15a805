"""One line of an LLM's reply: whether it speaks to the user, and its words without markup."""

import re
import unicodedata

_REFUSAL = re.compile(
    r"^\W*(?:sorry|unfortunately|as an? (?:AI|language model)|(?:my )?apolog)"
    r"|\bI(?:['\u2019]m| am) (?:sorry|unable|not able|afraid|an AI|not a)"
    r"|\bI (?:can['\u2019]?t|cannot|can not|won['\u2019]t|do not|don['\u2019]t|must decline|apologi)"
    r"|\b(?:not possible|impossible|no way) to (?:determine|provide|answer|give|list|say|specify|fulfil)"
    r"|\b(?:can['\u2019]?t|can ?not) be (?:fulfilled|answered|provided|determined (?:from|without))"
    r"|^\W*no,",
    re.IGNORECASE,
)
_REMARK = re.compile(
    r"^\W*(?:sure|certainly|of course|absolutely|okay|here(?:['\u2019]s| is| are)|below (?:is|are)|note|please"
    r"|disclaimer|remember|keep in mind|let me|feel free|hope|in (?:summary|conclusion)|the following"
    r"|these|each (?:of these|sentence|phrase|line)|(?:always )?consult|it(?:['\u2019]s| is) important"
    r"|overall(?=,)|I(?=[ '\u2019]))\b"
    r"|\b(?:you|your|as follows)\b|[:!?][*_]*$|^\(.*\)$",
    re.IGNORECASE,
)
_FOOTNOTE = re.compile(r"\W*(?:(?:please )?note|disclaimer)\W*:", re.IGNORECASE)
_LABEL = re.compile(r"(?:\*\*|__)([^*_]+?)(?::(?:\*\*|__)|(?:\*\*|__)\s*(?::|\s[-–—]))\s+(\S.*)")
_LONGEST_LABEL = 2
_CATEGORY_LABEL = re.compile(r"^(?:colou?r|shape|size|texture|sentence|phrase)s?(?: \d+)?:\s+", re.IGNORECASE)
_HEADING = re.compile(
    r"\S*|(?:(?:colou?r|shape|size|texture)s?(?:\W+|\W+and |$))+|.* (?:features|characteristics)",
    re.IGNORECASE,
)
_ALL_BOLD = re.compile(r"(\*\*|__)[^*_]+\1(?: \(.*\))?")
_MARKUP = re.compile(r"\*+|`+|(?<!\w)_+|_+(?!\w)|</?(?:b|i|em|strong|li|[uo]l|p|br|answer)\s*/?>|<\|\w+\|>")
_WORD_COUNT = re.compile(r"[(\[]\d+(?:[-–]\d+)? words?[)\]]", re.IGNORECASE)
_QUOTED = re.compile(r"[\"'\u201c\u2018\u201e«]([^\"\u201c\u201d]*)[\"'\u201d\u2019\u201c»]")
_TRAILING = " .,;。"


def is_footnote(line: str) -> bool:
    return bool(_FOOTNOTE.match(line))


def is_refusal(line: str) -> bool:
    return bool(_REFUSAL.search(line))


def is_remark(line: str) -> bool:
    return bool(_REMARK.search(line)) or is_refusal(line)


def is_heading(line: str) -> bool:
    """Of an item that has items under it. Any other such item is a phrase, which they explain."""
    return bool(_ALL_BOLD.fullmatch(line) or _HEADING.fullmatch(plain(line))) or is_remark(line)


def plain(line: str) -> str:
    if labelled := _LABEL.fullmatch(line.strip()):
        # "**Pink**: pale pink patches" repeats its label, and "**Pale pink patches**: seen early" has a comment.
        label, rest = labelled.groups()
        if len(label.split()) > _LONGEST_LABEL:
            line = label
        else:
            line = rest if label.casefold() in rest.casefold() else f"{label}: {plain(rest)}"
    words = unicodedata.normalize("NFC", _WORD_COUNT.sub("", _MARKUP.sub("", line))).split()
    text = " ".join(filter(None, ("".join(filter(str.isprintable, word)) for word in words)))
    text = _CATEGORY_LABEL.sub("", text).rstrip(_TRAILING)
    quoted = _QUOTED.fullmatch(text)
    return quoted[1].strip().rstrip(_TRAILING) if quoted else text
