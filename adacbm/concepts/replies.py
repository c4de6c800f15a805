"""The phrases in an LLM's reply, without what models put around them."""

import contextlib
import json
import re
from dataclasses import dataclass

from adacbm.concepts.markers import MARKER, unquoted, with_letters_marked, without_marker
from adacbm.concepts.wording import is_footnote, is_heading, is_refusal, is_remark, plain

MAX_WORDS = 40
_LONGEST_LINE = 4000

_THOUGHT_TAG = r"(?:think(?:ing)?|thought|reasoning)"
_END_OF_THOUGHT = re.compile(rf"</{_THOUGHT_TAG}>|\[/THINK\]|<\|channel\|>final<\|message\|>", re.IGNORECASE)
_START_OF_THOUGHT = re.compile(rf"<{_THOUGHT_TAG}>|\[THINK\]|<\|channel\|>analysis", re.IGNORECASE)
_START_OF_JSON = re.compile(r"""(?:^|```(?:json)?|:)[ \t]*([\[{][\s\[{]*["'])""", re.MULTILINE)
_STRING = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
_JSON_TOKEN = re.compile(rf"({_STRING})(\s*:)?|[\[\]{{}},]")
_PHRASE_KEY = re.compile(r"phrase|concept|sentence|description|text|feature", re.IGNORECASE)
_DECORATION = re.compile(r"#+\s|```|~~~|[-*_=|:\s]+$")
_BOLD = re.compile(r"\*\*\w+(?: \w+)?\*\*")  # Among plain lines, a heading.
_TABLE_RULE = re.compile(r"\|[-:|\s]*-[-:|\s]*$")


@dataclass(frozen=True)
class _Line:
    text: str
    is_item: bool
    indent: int
    paragraph: int
    is_title: bool = False


def phrases_in(reply: str, is_cut_off: bool = False) -> list[str]:
    answer = _START_OF_THOUGHT.split(_END_OF_THOUGHT.split(reply)[-1])[0]
    if start := _START_OF_JSON.search(answer):
        texts = [
            without_marker(text) for text in with_letters_marked(_json_strings(answer[start.start(1) :]))
        ]
    else:
        lines = _one_item_a_line(answer).splitlines(keepends=True)
        is_last_whole = not is_cut_off or answer.endswith("\n")
        texts = _listed(_lines(lines if is_last_whole else lines[:-1]))
    # What is listed after a refusal is advice to the user, unless the model goes on to answer after all.
    is_aside = is_remark if is_refusal(answer) else is_footnote
    phrases = (plain(text) for text in texts if len(text) <= _LONGEST_LINE and not is_aside(text))
    return list(dict.fromkeys(phrase for phrase in phrases if _is_phrase(phrase)))


def _is_phrase(text: str) -> bool:
    return any(map(str.isalpha, text)) and len(text.split()) <= MAX_WORDS and not text.endswith((":", "?"))


def _json_strings(text: str) -> list[str]:
    """Token by token, as the JSON may be cut off, have a trailing comma, or be Python."""
    by_key: dict[str, list[str]] = {}
    key, depth = "", 0
    for token in _JSON_TOKEN.finditer(text):
        if token[2]:
            key = token[1][1:-1]
        elif token[1]:
            value = token[1][1:-1].replace("\\'", "'")
            with contextlib.suppress(ValueError):
                value = json.loads(f'"{value}"')
            by_key.setdefault(key, []).append(value)
        else:
            key, depth = "", depth + (token[0] in "[{") - (token[0] in "]}")
            if not depth:
                break
    named = (values for key, values in by_key.items() if _PHRASE_KEY.fullmatch(key.removesuffix("s")))
    in_lists = by_key.get("")
    return in_lists or next(named, [value for key in by_key if key != "error" for value in by_key[key]])


def _one_item_a_line(answer: str) -> str:
    """For a list that runs on in one line: `1. red 2. blue`, or `red, blue, green`."""
    if "\n" in answer.strip():
        return answer
    if re.search(r"(?<!\S)1[.)]\s", answer) and re.search(r"\s2[.)]\s", answer):
        return re.sub(r"\s(?=\d{1,2}[.)]\s)", "\n", answer)
    if is_refusal(answer):
        return ""
    for separator, least in ((r"(?<=[a-z][.!?:])\s+(?=[A-Z])", 2), (r";\s", 3), (r",\s(?:and\s)?", 3)):
        parts = re.split(separator, answer)
        if len(parts) >= least and all(" " in part.strip() or is_remark(part) for part in parts):
            return "\n".join(parts)
    return answer


def _lines(raw: list[str]) -> list[_Line]:
    counts_up = len(raw) > 2 and all(line.startswith(f"{at} ") for at, line in enumerate(raw, start=1))
    lines: list[_Line] = []
    paragraph = 0
    for line in with_letters_marked(unquoted([line.lstrip("\ufeff") for line in raw])):
        text = (line.partition(" ")[2] if counts_up else line).strip()
        indent = len(line) - len(line.lstrip())
        if _TABLE_RULE.match(text):
            del lines[-1:]  # The table's header.
        elif text.startswith("|"):
            lines.append(_Line(max(map(str.strip, text.split("|")), key=len), True, 0, paragraph))
        elif not text or (_DECORATION.match(text) and not re.match(r"#+\s*\d+\.", text)):
            paragraph += 1
        else:
            lines.append(
                _Line(without_marker(text), bool(MARKER.match(text)), indent, paragraph, text[0] == "#")
            )
    return lines


def _listed(lines: list[_Line]) -> list[str]:
    items = [line for line in lines if line.is_item]
    if not items:
        return _unmarked(lines)
    texts: list[str] = []
    item = explained = None
    # A trimmed reply may have lost the indent of its first item alone.
    is_nested = any(later.indent <= items[0].indent + 1 for later in items[1:]) or len(items) == 2
    for line, following in zip(lines, [*lines[1:], None], strict=True):
        if explained and line.indent > explained.indent + 1:
            continue
        if line.is_item:
            item = line
            is_parent = following and following.is_item and following.indent > line.indent + 1
            is_phrase = not (is_parent and (line.is_title or is_heading(line.text)))
            explained = line if is_parent and is_phrase and is_nested else None
            texts += [line.text] if is_phrase else []
        elif item and line.paragraph == item.paragraph and line.indent <= item.indent:
            texts += [] if is_remark(line.text) else [line.text]
    return texts


def _unmarked(lines: list[_Line]) -> list[str]:
    is_prose = all(line.text.endswith((".", "!", "?")) for line in lines[1:])
    if lines and is_refusal(lines[0].text) and is_prose and not lines[0].text.endswith(":"):
        return []
    paragraphs: dict[int, list[str]] = {}
    for line in [line for line in lines if not _BOLD.fullmatch(line.text)] or lines:
        paragraphs.setdefault(line.paragraph, []).append(line.text)
    blocks = list(paragraphs.values())
    for end in (-1, 0):
        if len(blocks) > 1 and _is_chatter(blocks[end], blocks[:-1] if end else blocks[1:]):
            del blocks[end]
    # Beside a block of lines, a line that stands alone is a preamble or a closing remark.
    blocks = [block for block in blocks if len(block) > 1] or blocks
    return [text for block in blocks for text in block if not is_remark(text)]


def _is_chatter(block: list[str], others: list[list[str]]) -> bool:
    """Of the first or the last paragraph: a few lines of prose, and not one more group of phrases."""
    rest = [text for other in others for text in other]
    if not 1 < len(block) <= len(rest) or block[0].endswith(":"):
        return False
    if not all(text.endswith(".") or is_remark(text) for text in block):
        return False
    stands_out = sum(text.endswith(".") for text in rest) < len(rest) / 2
    is_beside_one_list = len(block) == 2 and [len(other) > 2 for other in others if len(other) > 1] == [True]
    return stands_out or is_beside_one_list or is_remark(block[0])
