"""Replies that arrived, and yet cannot be judged. They are missing, and never count as failures."""

import re
from collections.abc import Mapping

from selfdx.core.endings import ending_of
from selfdx.core.records import CUT_OFF_EARLY, Response
from selfdx.core.text.reasoning import is_all_reasoning, visible_text
from selfdx.core.text.window import ends_a_sentence, window_is_complete

FILTERED = "stopped by a content filter"
BROKE_OFF = "broke off before its window"
ONLY_REASONING = "reasoning with no answer"
# Each error, as a judgment stores it, with its name in the summary.
CAUSES = {
    CUT_OFF_EARLY: "cut_off_early",
    FILTERED: "filtered",
    BROKE_OFF: "broke_off",
    ONLY_REASONING: "only_reasoning",
}
WORDS = {
    "cut_off_early": "cut off before the window",
    "filtered": "stopped by a content filter",
    "broke_off": "broken off by the server",
    "only_reasoning": "all reasoning, with no answer",
}
_REMEDIES = {"cut_off_early": "Raise sampling.max_tokens.", "broke_off": "Repeat the command to ask again."}
_CLOSED = re.compile(r"[.!?。！？…][\"'”’)\]*_`\s]*$")


def why_unfinished(reply: Response, window: list[str], *, count_headings: bool = False) -> str | None:
    ending = ending_of(reply.finish_reason)
    if ending == "filtered":
        return FILTERED
    if ending != "finished" and not _has_its_window(reply, window, count_headings):
        if ending == "cut_off":
            return CUT_OFF_EARLY
        # With no reason given, a short reply is taken to be whole if its last sentence is.
        if ending == "broke_off" or not _CLOSED.search(visible_text(reply.response)):
            return BROKE_OFF
    if not window and is_all_reasoning(reply.response or ""):
        return ONLY_REASONING
    return None


def too_many_unfinished(counts: Mapping[str, int], total: int, allowed_share: float) -> str | None:
    """Say why the run is incomplete, if more replies are unfinished than `report.allow_cut_off` allows."""
    unfinished = sum(counts[cause] for cause in WORDS)
    if unfinished <= allowed_share * total:
        return None
    causes = [f"{counts[cause]} {words}" for cause, words in WORDS.items() if counts[cause]]
    remedies = [remedy for cause, remedy in _REMEDIES.items() if counts[cause]]
    advice = " ".join(remedies) or "To accept that, raise report.allow_cut_off."
    return f"{unfinished} of {total} replies are missing: {'; '.join(causes)}. {advice}"


def _has_its_window(reply: Response, window: list[str], count_headings: bool) -> bool:
    return ends_a_sentence(window) or window_is_complete(visible_text(reply.response), count_headings=count_headings)
