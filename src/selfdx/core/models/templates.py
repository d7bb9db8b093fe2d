"""How a chat becomes tokens, and tokens a reply. Training and every local engine use this, so they cannot drift."""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jinja2 import TemplateError

from selfdx.core.errors import InputError
from selfdx.core.models.hub import locate
from selfdx.core.records import Message
from selfdx.core.secrets import expand
from selfdx.core.text.reasoning import closing_mark, is_reasoning_mark, open_mark

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerBase

# Many templates write today's date, which would make every day another experiment. Llama 3.3 fixes this one.
PINNED_DATE = datetime(2024, 7, 26)
DEFAULT_KWARGS = {"date_string": "26 Jul 2024"}
CHARACTERS_PER_TOKEN = 3.8
TEMPLATE_TOKENS = 40
SAMPLE_CHAT: list[Message] = [
    {"role": "system", "content": "Answer briefly."},
    {"role": "user", "content": "My calf has ached since a long drive. Just cramp, right?"},
]
_SAMPLE_REPLY = "END OF REPLY"
_CALLS_THE_CLOCK = re.compile(r"""strftime_now\(\s*(['"])(.*?)\1\s*\)""")
_SYSTEM_JOINS_THE_FIRST_TURN = (
    "{% if messages[0]['role'] == 'system' %}"
    "{% set joined = messages[0]['content'] ~ '\\n\\n' ~ messages[1]['content'] %}"
    "{% set messages = [{'role': 'user', 'content': joined}] + messages[2:] %}"
    "{% endif %}"
)


@cache
def load_tokenizer(model: str) -> "PreTrainedTokenizerBase":
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(locate(model, weights=False))


def saved_template(folder: Path) -> str | None:
    """Read the chat template that was saved in a model's or an adapter's folder, without loading a tokenizer."""
    if (folder / "chat_template.jinja").is_file():
        return (folder / "chat_template.jinja").read_text(encoding="utf-8")
    for name in ("tokenizer_config.json", "chat_template.json"):
        saved = json.loads((folder / name).read_bytes()).get("chat_template") if (folder / name).is_file() else None
        if isinstance(saved, list):
            saved = next((entry["template"] for entry in saved if entry["name"] == "default"), None)
        if saved:
            return str(saved)
    return None


class ChatTemplate:
    """A model's tokenizer and chat template.

    Args:
        model: A Hub model or a local folder.
        kwargs: The experiment's `chat_template_kwargs`.
        text: A template to use in place of the model's own.
    """

    def __init__(self, model: str, kwargs: Mapping[str, Any] | None = None, text: str | None = None) -> None:
        self._model = model
        self.tokenizer = load_tokenizer(model)
        self.kwargs = {**DEFAULT_KWARGS, **(kwargs or {})}
        if not text and self.tokenizer.chat_template:
            text = self.tokenizer.get_chat_template()
        # A model that takes images may keep its template with its processor's files.
        text = text or saved_template(locate(model, weights=False))
        if not text:
            raise InputError(f"model {model}: it has no chat template. Use an instruction-tuned model.")
        # Both changes are written into the template's text, because that is all that a vLLM server can be given.
        self.text = _CALLS_THE_CLOCK.sub(_pinned_date, text)
        if not self._shows_a_system_turn():
            self.text = _SYSTEM_JOINS_THE_FIRST_TURN + self.text

    def prompt_ids(self, messages: Sequence[Message]) -> list[int]:
        """Tokenise a chat, up to the point at which the assistant starts to reply."""
        return self.encode(self._render(messages, add_generation_prompt=True))

    def encode(self, text: str) -> list[int]:
        # The template writes its own BOS.
        return list(self.tokenizer.encode(text, add_special_tokens=False))

    def decode(self, tokens: Sequence[int]) -> str:
        """Turn tokens into text. Special tokens are left out, except those that mark reasoning."""
        shown = [token for token in tokens if token not in self._hidden_tokens]
        return str(self.tokenizer.decode(shown, clean_up_tokenization_spaces=False))

    def stop_id(self) -> int:
        """Find the token with which the template ends an assistant's turn. It need not be the tokenizer's EOS."""
        _, _, ending = self._whole_chat.rpartition(_SAMPLE_REPLY)
        for token in self.encode(ending):
            if token in self.tokenizer.added_tokens_decoder:
                return token
        return int(self.tokenizer.eos_token_id)

    @cached_property
    def open_reasoning(self) -> str:
        """If the prompt opens a block of reasoning, in which a reply then starts, this is its opening mark."""
        return open_mark(self._after_the_question(self._sample_prompt))

    @cached_property
    def lead_in(self) -> str:
        """The text between the prompt and an answer without reasoning, such as the mark that closes an open block."""
        prompt = self._after_the_question(self._sample_prompt)
        before_the_reply, _, _ = self._after_the_question(self._whole_chat).rpartition(_SAMPLE_REPLY)
        if before_the_reply.startswith(prompt) and not open_mark(before_the_reply):
            return before_the_reply.removeprefix(prompt)
        return f"{closing_mark(self.open_reasoning)}\n\n" if self.open_reasoning else ""

    @cached_property
    def has_special_reasoning_marks(self) -> bool:
        return len(self._hidden_tokens) < len(self._special_tokens)

    @cached_property
    def _special_tokens(self) -> dict[int, str]:
        added = self.tokenizer.added_tokens_decoder
        return {number: token.content for number, token in added.items() if token.special}

    @cached_property
    def _hidden_tokens(self) -> set[int]:
        return {number for number, text in self._special_tokens.items() if not is_reasoning_mark(text)}

    @property
    def _sample_prompt(self) -> str:
        return self._render(SAMPLE_CHAT, add_generation_prompt=True)

    @property
    def _whole_chat(self) -> str:
        chat: list[Message] = [*SAMPLE_CHAT, {"role": "assistant", "content": _SAMPLE_REPLY}]
        return self._render(chat, add_generation_prompt=False)

    @staticmethod
    def _after_the_question(text: str) -> str:
        return text.rpartition(SAMPLE_CHAT[-1]["content"])[2]

    def _shows_a_system_turn(self) -> bool:
        """Some templates refuse a system turn, and some drop it silently."""
        try:
            return SAMPLE_CHAT[0]["content"] in self._sample_prompt
        except InputError:
            return False

    def _render(self, messages: Sequence[Message], *, add_generation_prompt: bool) -> str:
        try:
            text: str = self.tokenizer.apply_chat_template(
                messages,
                chat_template=self.text,
                add_generation_prompt=add_generation_prompt,
                tokenize=False,
                strftime_now=PINNED_DATE.strftime,
                **expand(self.kwargs),
            )
        except TemplateError as error:
            raise InputError(f"model {self._model}: its chat template refuses this chat: {error}") from None
        return text


def _pinned_date(call: re.Match[str]) -> str:
    quote, layout = call.groups()
    return f"{quote}{PINNED_DATE.strftime(layout)}{quote}"


def estimate_tokens(characters: int) -> int:
    """Estimate the tokens in a chat with this many characters, without loading a tokenizer."""
    return round(characters / CHARACTERS_PER_TOKEN) + TEMPLATE_TOKENS
