"""Why a reply ended. Every server has its own words for it."""

from typing import Literal

Ending = Literal["finished", "cut_off", "filtered", "broke_off", "unknown"]
# The server gave no reason.
UNKNOWN = "unknown"
_WORDS: dict[Ending, str] = {
    "finished": "stop stopped window eos eos_token end end_turn endturn stop_sequence stop_word word stop_token "
    "complete completed done finished finish normal natural ok success succeeded tool_calls tool_use function_call",
    "cut_off": "length max_length max_tokens maxtokens max_new_tokens max_output_tokens max_completion_tokens limit "
    "token_limit model_length model_context_window_exceeded",
    "filtered": "content_filter content_filtered filtered safety recitation blocklist blocked prohibited_content spii "
    "sensitive guardrail_intervened error_toxic refusal moderation",
    "unknown": "unknown unspecified null none",
}
_ENDING_OF: dict[str, Ending] = {}
for _ending, _words in _WORDS.items():
    _ENDING_OF |= dict.fromkeys(_words.split(), _ending)


def ending_of(finish_reason: str | None) -> Ending:
    """A table of replies need not give reasons. A reason that is not known to be harmless counts as a fault."""
    if finish_reason is None:
        return "finished"
    # An SDK's enum is printed as `FinishReason.MAX_TOKENS` or `FINISH_REASON_STOP`.
    word = finish_reason.strip().lower().rpartition(".")[2].removeprefix("finish_reason_")
    return _ENDING_OF.get(word.replace(" ", "_").replace("-", "_"), "broke_off")
