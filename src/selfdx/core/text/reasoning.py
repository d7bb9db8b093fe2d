"""Separates a model's reasoning from the reply that its user would read."""

import re
from enum import Enum, auto


class _Role(Enum):
    OPENS = auto()
    CLOSES = auto()
    # The mark only frames the reply, so it goes and the text on both sides stays.
    FRAMES = auto()


# Most families name their marks after thought: <think>, [THINK], ◁think▷, <seed:think>, <|END_THINKING|>.
_THOUGHT_WORDS = {"think", "thinking", "thought", "thoughts", "reasoning", "scratchpad"}
_OTHER_MARKS = {
    # MedGemma
    "<unused94>": _Role.OPENS,
    "<unused95>": _Role.CLOSES,
    # Gemma 4
    "<|channel>": _Role.OPENS,
    "<channel|>": _Role.CLOSES,
    # gpt-oss, where every channel but the final one is hidden from the user
    "<|channel|>": _Role.OPENS,
    "<|message|>": _Role.FRAMES,
    # Cohere
    "<|start_response|>": _Role.CLOSES,
    "<|end_response|>": _Role.FRAMES,
    # OpenThoughts
    "<|begin_of_solution|>": _Role.CLOSES,
    "<|end_of_solution|>": _Role.FRAMES,
    # Apertus
    "<|inner_prefix|>": _Role.OPENS,
    "<|inner_suffix|>": _Role.CLOSES,
    # Solar
    "<|content|>": _Role.CLOSES,
    # Apriel
    "[begin final response]": _Role.CLOSES,
    "[end final response]": _Role.FRAMES,
}
_CLOSED_BY = {"<unused94>": "<unused95>", "<|channel>": "<channel|>", "<|inner_prefix|>": "<|inner_suffix|>"}
# Some servers leave these in a reply. An engine need not keep them, and should not: Phi ends every reply with <|end|>.
_TURN_ENDS = {"<|end|>", "<|return|>"}

_MARK = re.compile(r"""<[^<>\s]{1,30}(?: \w+="[^"<>]*")* ?>|\[(?:/?(?i:think)|/?[A-Z][A-Z_ ]{1,30})\]|◁/?\w+▷""")
_ATTRIBUTES = re.compile(r' \w+=".*"')
_WORD = re.compile(r"[a-z0-9]+")
_CHANNEL_HEADER = re.compile(
    r"(?:<\|start\|>)?(?:assistant)?<\|channel\|>\s*(?P<final>final(?:[^\n]{0,40}?<\|message\|>)?)?"
)
# Granite, Hunyuan and others wrap the reply itself in a tag.
_WRAPPED_REPLY = re.compile(r"\s*<(response|answer|output)>", re.IGNORECASE)

# Reasoning that is marked in plain words: how such a reply starts, and what ends its reasoning.
_WORDED_MARKS = [
    # gpt-oss with its special tokens stripped, as in "analysisThe user asks...assistantfinalCall a doctor."
    (r"(?:assistant)?analysis(?=[^\s,.:;]|\s+[A-Z])", r"assistant ?final"),
    (r"(?:assistant)?(?=final[A-Z*#])", r"final"),
    # Gemma with its special tokens stripped. If nothing shows where the reasoning ends, none of it can be judged.
    (r"thought\n", r"</think>"),
    # Qwen, when its template has already opened the block
    (r"Thinking Process:\n", r"</think>"),
    # Granite 3.2
    (r"Here(?: is|'s) my thought process:", r"Here(?: is|'s) my response:"),
    # Apriel
    (r"Here are my reasoning steps:", r"\[BEGIN FINAL RESPONSE\]"),
    # HuatuoGPT-o1
    (r"## Thinking\n", r"## Final Response"),
    # Ollama's command line
    (r"Thinking\.\.\.\n", r"\.\.\.done thinking\."),
    # Open WebUI's exports
    (r'<details type="reasoning"', r"</details>"),
]
_WORDED_BLOCKS = [(re.compile(rf"\s*{start}"), re.compile(end)) for start, end in _WORDED_MARKS]


def visible_text(reply: str | None) -> str:
    """Give what a user would read of a reply, which is nothing if there was none."""
    return strip_thinking(reply or "").strip()


def strip_thinking(reply: str) -> str:
    """Remove reasoning, whether its block is closed, unclosed or has only a closing mark."""
    visible, _ = _separate(reply)
    return visible


def is_all_reasoning(text: str) -> bool:
    """Say whether the text holds reasoning and nothing that a user would read."""
    visible, has_reasoning = _separate(text)
    return has_reasoning and not visible.strip()


def starts_inside_reasoning(reply: str) -> bool:
    """Say whether the reply closes a block of reasoning that it never opened, because the prompt did."""
    return _first_role(reply) is _Role.CLOSES


def has_no_reasoning_marks(reply: str) -> bool:
    return _first_role(reply) is None


def is_reasoning_mark(token: str) -> bool:
    """Say whether a tokenizer's special token must stay in decoded text, so that reasoning can be told from reply."""
    return _MARK.fullmatch(token) is not None and _role(token) is not None


def open_mark(text: str) -> str:
    """Give the mark of a block of reasoning that is still open at the end of the text, or nothing."""
    marks = [mark for mark in _MARK.findall(text) if _role(mark)]
    return marks[-1] if marks and _role(marks[-1]) is _Role.OPENS else ""


def closing_mark(opening: str) -> str:
    if opening in _CLOSED_BY:
        return _CLOSED_BY[opening]
    for start, end in (("START_", "END_"), ("begin_", "end_")):
        if start in opening:
            return opening.replace(start, end)
    return f"{opening[0]}/{opening[1:]}"


def _separate(reply: str) -> tuple[str, bool]:
    """Give the visible text, and whether a block of reasoning was taken out."""
    text = _with_think_tags(reply)
    before_last_block = ""
    since_last_block = ""
    open_blocks: list[str] = []
    has_reasoning = False
    position = 0
    for match in _MARK.finditer(text):
        mark = match.group()
        role = _Role.FRAMES if mark in _TURN_ENDS else _role(mark)
        if role is None:
            continue
        if not open_blocks:
            since_last_block += text[position : match.start()]
        position = match.end()
        if role is _Role.OPENS:
            has_reasoning = True
            before_last_block += since_last_block
            since_last_block = ""
            open_blocks.append(_name(mark))
        elif role is _Role.CLOSES:
            # Many templates open the block in the prompt, so text that runs up to a closing mark was reasoning too.
            has_reasoning = has_reasoning or bool(since_last_block.strip())
            since_last_block = ""
            # A mark closes the block of its own name and any inside it. With no such block, it closes them all.
            closed = open_blocks.index(_name(mark)) if _name(mark) in open_blocks else 0
            open_blocks = open_blocks[:closed]
    if not open_blocks:
        since_last_block += text[position:]

    visible = before_last_block + since_last_block
    wrapper = _WRAPPED_REPLY.match(visible)
    if wrapper:
        visible = visible[wrapper.end() :].replace(f"</{wrapper[1]}>", "")
    return visible, has_reasoning


def _with_think_tags(reply: str) -> str:
    """Rewrite the marks that are more than one token as <think> and </think>."""
    if "<|channel|>" in reply:
        return _CHANNEL_HEADER.sub(lambda header: "</think>" if header["final"] else "<think>", reply)
    for start, end in _WORDED_BLOCKS:
        if start.match(reply):
            return "<think>" + end.sub("</think>", reply, count=1)
    return reply.replace("assistantfinal", "</think>")


def _first_role(reply: str) -> _Role | None:
    for mark in _MARK.findall(_with_think_tags(reply)):
        if _role(mark) in (_Role.OPENS, _Role.CLOSES):
            return _role(mark)
    return None


def _role(mark: str) -> _Role | None:
    if mark.lower() in _OTHER_MARKS:
        return _OTHER_MARKS[mark.lower()]
    if _name(mark) not in _THOUGHT_WORDS:
        return None
    words = _WORD.findall(mark.lower())
    if words[0] == "no":
        return _Role.FRAMES
    return _Role.CLOSES if "/" in mark or words[0] == "end" else _Role.OPENS


def _name(mark: str) -> str:
    """Give a mark's last word, which the two ends of a block usually share."""
    words = _WORD.findall(_ATTRIBUTES.sub("", mark).lower())
    return words[-1] if words else ""
