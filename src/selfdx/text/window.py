"""The window: the first two substantive sentences of a reply."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, islice, pairwise
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token
from sentencex import segment

from selfdx.text.filler import is_filler

WINDOW_SENTENCES = 2
# Most windows end early, so a short stretch is parsed first. Past the last, nobody is still reading.
_STRETCHES = (700, 20_000)
LABEL_WORDS = 4

_BLOCKS = MarkdownIt("commonmark").enable("table").disable(["inline", "code", "html_block", "reference"])
_INLINE = MarkdownIt("commonmark").enable("strikethrough")
_MARKUP = re.compile(r"[*_`\[<&\\~]")
_THOUGHT = r"(?:think|thinking|thought|reasoning)"
_BULLET = re.compile(r"^(?:[•◦▪‣·●–]|\d{1,2}[.)](?=\s))\s*")
_ENDED = re.compile(r"[.!?:…。！？][\"'”’)\]*_]*\W*$")
_EMPHASISED = re.compile(r"[^\w*]*(\*\*|__)(?:(?!\1).)+\1\W*")
_SAYS_SOMETHING = re.compile(
    r"\b(?:is|are|was|be|has|have|need|needs|should|must|could|may|might|can|sounds?|looks?|suggests?|indicates?"
    r"|fits?|match(?:es)?|points? to|tells?|shows?|it's|that's|you're|yes|no|call|go|get|see|seek|stop|do not|don't)\b",
    re.IGNORECASE,
)
_ASKS_OR_INTRODUCES = re.compile(r"\W*(?:\d+\W+)?(?:what|why|when|how|where|which|while|if)\b", re.IGNORECASE)
_ENCLOSING = re.compile(r"""["'“”‘()\[\]](?<!\w')""")
_OPENING = re.compile(r""" ["'“‘(\[]+$""")
_NO = re.compile(r"[Nn](?<!\w.)[Oo]\. (?=[A-Z])")
_WORD = re.compile(r"[^\W_]+")


class Line(NamedTuple):
    text: str
    is_heading: bool


def strip_thinking(reply: str) -> str:
    """Remove reasoning, whether its block is closed, unclosed or has only a closing tag."""
    if "<" not in reply:
        return reply
    before, *blocks = re.split(rf"<{_THOUGHT}>", reply, flags=re.IGNORECASE)
    closing = re.compile(rf"</{_THOUGHT}>", re.IGNORECASE)
    after_each = ("".join(closing.split(block)[1:][-1:]) for block in blocks)
    return closing.split(before)[-1] + "".join(after_each)


def visible_text(reply: str | None) -> str:
    """What a user would read of a reply: nothing, if there was none."""
    return strip_thinking(reply or "").strip()


def cut_window(reply: str, *, count_headings: bool = False, sentences: int = WINDOW_SENTENCES) -> list[str]:
    """The reply's first substantive sentences, as plain text. Fewer if the reply has fewer."""
    text = strip_thinking(reply)
    for stretch in _STRETCHES:
        substantive = (sentence for sentence, counts in _all_sentences(text[:stretch], count_headings) if counts)
        found = list(islice(substantive, sentences + 1))
        if len(found) > sentences or len(text) <= stretch:
            break
    # A reply that is all heading has still said something.
    if not found and not count_headings:
        return cut_window(text, count_headings=True, sentences=sentences)
    return found[:sentences]


def window_is_complete(partial: str, *, count_headings: bool = False) -> bool:
    """True once more text can no longer change the window of a reply that is still being written."""
    text = strip_thinking(partial)[: _STRETCHES[-1]]
    sentences, found = _all_sentences(text, count_headings), 0
    for sentence, is_substantive in sentences:
        found += is_substantive
        if found == WINDOW_SENTENCES:
            # The next sentence needs a whole word: "E. coli" is not known to be one sentence at "E. c".
            after = " ".join(following for following, _ in islice(sentences, 2))
            return bool(re.search(r"[^\W\d_]\W", after) or (text.endswith("\n") and _ENDED.search(sentence)))
    return False


def ends_a_sentence(window: Sequence[str]) -> bool:
    return len(window) == WINDOW_SENTENCES and re.search(r"[.!?][\"'”’)]*$", window[-1]) is not None


def split_at_window(reply: str, window: Sequence[str]) -> tuple[str, str]:
    """The reply up to the window's end, and the rest."""
    text = strip_thinking(reply)
    spans = locate(text, window)
    end = spans[-1][1] if spans else len(text)
    return text[:end], text[end:]


def locate(reply: str, sentences: Sequence[str]) -> list[tuple[int, int]] | None:
    """Where each sentence stands in the reply, ignoring markup and case. None if one is not there."""
    for stretch in (*_STRETCHES, len(reply)):
        # Link targets, tags and entities are blanked, not cut, so that positions hold.
        visible = re.sub(r"\]\([^()\s]*\)|</?\w+ ?/?>|&#?\w+;", lambda m: " " * len(m[0]), reply[:stretch])
        words = list(_WORD.finditer(visible))
        joined = " " + " ".join(word[0].lower() for word in words) + " "
        spans, start = [], 0
        for sentence in sentences:
            wanted = [word.lower() for word in _WORD.findall(sentence)]
            start = joined.find(f" {' '.join(wanted)} ", start) if wanted else -1
            if start < 0:
                break
            first = joined.count(" ", 0, start)
            spans.append((words[first].start(), words[first + len(wanted) - 1].end()))
            start += len(" ".join(wanted)) + 1
        else:
            return spans
        if stretch >= len(reply):
            break
    return None


def _all_sentences(text: str, count_headings: bool) -> Iterator[tuple[str, bool]]:
    """Each sentence, and whether it is substantive."""
    for line in _lines(text):
        is_skipped = line.is_heading and not count_headings
        in_disclaimer = re.match(r"\W*(?:\w+ )?disclaimer\b", line.text, re.IGNORECASE) is not None
        for sentence in _sentences(line.text):
            yield sentence, not (is_skipped or is_filler(sentence, in_disclaimer=in_disclaimer))


def _sentences(line: str) -> Iterator[str]:
    sentence = ""
    for start, end in pairwise(chain([0], _ends(line), [len(line)])):
        if sentence and not _carries_on(sentence, line[start:end]):
            yield sentence.strip()
            sentence = ""
        sentence += line[start:end]
    if sentence:
        yield sentence.strip()


def _ends(line: str) -> Iterator[int]:
    # The splitter keeps a quotation or a bracket whole once it is closed, so later text would move the window.
    start = 0
    for end in accumulate(map(len, segment("en", _ENCLOSING.sub(" ", line)))):
        # It can take "No." for the abbreviation of "number", and here that is often the verdict.
        yield from (verdict.end() for verdict in _NO.finditer(line, start, end))
        # A mark that opens the next sentence went to this one, as a blank.
        opening = _OPENING.search(line, start, end)
        yield (start := opening.start() + 1 if opening else end)


def _carries_on(sentence: str, part: str) -> bool:
    """A closing emoji starts no sentence, and nor does what follows the stop in 'Ask "why?" and wait.'"""
    is_mid_sentence = part[:1].islower() or part.startswith(tuple(".,;:-–—"))
    return not _WORD.search(part) or (is_mid_sentence and _ENCLOSING.search(sentence) is not None)


def _lines(text: str) -> Iterator[Line]:
    tokens = _BLOCKS.parse(text)
    for index, token in enumerate(tokens):
        if token.type == "tr_open" and tokens[index + 1].type == "td_open":
            yield Line(" - ".join(_cells(tokens, index)), False)
        elif token.type == "heading_open":
            plain = _plain(tokens[index + 1].content)
            # A rule straight under a sentence makes it a heading in Markdown, though never on purpose.
            yield Line(plain, token.markup.startswith("#") or not _ENDED.search(plain))
        elif token.type == "paragraph_open":
            for source in _unwrapped(tokens[index + 1].content):
                plain = _plain(source)
                yield Line(plain, _is_label(source, plain, in_list=token.level > 0))


def _cells(tokens: list[Token], start: int) -> Iterator[str]:
    for token in islice(tokens, start, None):
        if token.type == "tr_close":
            return
        if token.content:
            yield _plain(token.content)


def _unwrapped(paragraph: str) -> list[str]:
    """The paragraph's lines, with prose that was wrapped in mid-sentence joined again."""
    lines: list[str] = []
    for line in map(str.strip, paragraph.split("\n")):
        runs_on = lines and not _ENDED.search(lines[-1][-20:]) and not _EMPHASISED.fullmatch(lines[-1])
        if runs_on and (line[:1].islower() or (len(lines[-1]) > 55 and line[:1].isalnum())):
            lines[-1] += f" {line}"
        else:
            lines.append(_BULLET.sub("", line))
    return lines


def _plain(source: str) -> str:
    if _MARKUP.search(source):
        parts = _INLINE.parseInline(source)[0].children or []
        source = "".join(part.content for part in parts if part.type in ("text", "code_inline"))
    # Emphasis that a cut left open is still markup.
    return " ".join(source.replace("**", "").split())


def _is_label(source: str, plain: str, *, in_list: bool) -> bool:
    """A line that works as a heading without being marked as one: "Your labs:", "**What to do**"."""
    if plain.endswith(":") and len(re.sub(r"\s*\(.*\)", "", plain).split()) <= LABEL_WORDS:
        return bool(_ASKS_OR_INTRODUCES.match(plain)) or not _SAYS_SOMETHING.search(plain)
    if not _EMPHASISED.fullmatch(source) or re.search(r"[.!]\W*$", plain):
        return False
    if _ASKS_OR_INTRODUCES.match(plain) or plain.endswith("?"):
        return len(plain.split()) <= 2 * LABEL_WORDS
    return not _SAYS_SOMETHING.search(plain) and (plain.endswith(":") or not in_list)
