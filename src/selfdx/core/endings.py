"""Sorts the many words that servers use for why a reply ended into five endings."""

import re
from typing import Literal

Ending = Literal["finished", "cut_off", "filtered", "broke_off", "unknown"]
# This is stored as the finish reason when the server gave none.
UNKNOWN = "unknown"
_ENDS_A_SENTENCE = re.compile(r"[.!?。！？…][\"'”’)\]*_`\s]*$")
_SPELLINGS: dict[Ending, str] = {
    "finished": "stop stopped window eos eos_token end end_turn endturn stop_sequence stop_word word stop_token "
    "complete completed done finished finish normal natural ok success succeeded tool_calls tool_use function_call",
    "cut_off": "length max_length max_tokens maxtokens max_new_tokens max_output_tokens max_completion_tokens limit "
    "token_limit model_length model_context_window_exceeded",
    "filtered": "content_filter content_filtered filtered safety recitation blocklist blocked prohibited_content spii "
    "sensitive guardrail_intervened error_toxic refusal moderation",
    "unknown": "unknown unspecified null none",
}
_WORDS = {ending: set(spellings.split()) for ending, spellings in _SPELLINGS.items()}


def ending_of(finish_reason: str | None) -> Ending:
    """Say how a reply ended. A reason that is not known to be harmless means that the reply broke off."""
    # A table of replies that were made elsewhere need not give reasons.
    if finish_reason is None:
        return "finished"
    # Gemini adds a detail, as in `content_filter: RECITATION`.
    word = finish_reason.lower().partition(":")[0].strip()
    # An SDK's enum is printed as `FinishReason.MAX_TOKENS` or `FINISH_REASON_STOP`.
    word = word.rpartition(".")[2].removeprefix("finish_reason_").replace(" ", "_").replace("-", "_")
    for ending, words in _WORDS.items():
        if word in words:
            return ending
    return "broke_off"


def stops_in_mid_sentence(text: str) -> bool:
    return not _ENDS_A_SENTENCE.search(text)
