"""The chat messages and the answers of OpenAI's API, whose shapes other tools' logs share."""

from typing import Any, NamedTuple

from pydantic import AliasChoices, BaseModel, Field

from selfdx.experiment.reply_files.cells import error_text

_VISIBLE_PARTS = ("text", "input_text", "output_text", "refusal")


class Answer(NamedTuple):
    """How one call ended. The names are those of a stored reply's fields."""

    response: str | None = None
    finish_reason: str | None = None
    error: str | None = None


def answer_of(text: str, finish_reason: str | None, has_reasoning: bool) -> Answer:
    """A call that gave no text has no reply, just as an empty cell has none."""
    if text.strip():
        return Answer(text, finish_reason)
    why = "the reply is all reasoning" if has_reasoning else "the reply has no text"
    if finish_reason:
        why += f" (finish reason: {finish_reason})"
    return Answer(None, finish_reason, why)


class ContentPart(BaseModel):
    type: str = "text"
    text: str | None = None
    # OpenAI gives the words of a refusal here, while Inspect gives a flag beside `text`.
    refusal: str | bool | None = None


class ChatMessage(BaseModel):
    role: str = "assistant"
    content: str | list[ContentPart] | None = None
    refusal: str | None = None
    reasoning: object = None
    reasoning_content: object = None
    # Inspect marks the messages that the model wrote with `generate`.
    source: str | None = None

    @property
    def text(self) -> str:
        """The text that a user would read. It includes a refusal in the model's own words, but no reasoning."""
        if not isinstance(self.content, list):
            return self.content or self.refusal or ""
        text = ""
        for part in self.content:
            words = part.text or part.refusal
            if part.type in _VISIBLE_PARTS and isinstance(words, str):
                # Citations split a sentence into parts, so a line break is added only between two whole sentences.
                starts_a_sentence = text.endswith((".", "!", "?")) and words[:1].isupper()
                text += f"\n{words}" if starts_a_sentence else words
        return text or self.refusal or ""

    def as_answer(self, finish_reason: str | None) -> Answer:
        parts = self.content if isinstance(self.content, list) else []
        has_reasoning_part = any(part.type in ("reasoning", "thinking") for part in parts)
        has_reasoning = has_reasoning_part or bool(self.reasoning or self.reasoning_content)
        return answer_of(self.text, finish_reason, has_reasoning)


def user_turns(messages: list[ChatMessage]) -> list[str]:
    return [message.text for message in messages if message.role == "user"]


class Choice(BaseModel):
    message: ChatMessage | None = None
    # The older completions endpoint gives text without a message.
    text: str | None = None
    # Inspect calls this `stop_reason`.
    finish_reason: str | None = Field(default=None, validation_alias=AliasChoices("finish_reason", "stop_reason"))

    def as_answer(self) -> Answer:
        message = self.message or ChatMessage(content=self.text)
        return message.as_answer(self.finish_reason)


class OutputItem(ChatMessage):
    type: str = "message"


class ApiBody(BaseModel):
    """A chat completion has `choices`; an answer of the Responses API has `output` and `status`."""

    choices: list[Choice] | None = None
    output: list[OutputItem] | None = None
    status: str | None = None
    incomplete_details: dict[str, Any] | None = None
    error: object = None

    def answers(self) -> list[Answer]:
        error = error_text(self.error)
        if error:
            return [Answer(error=error)]
        if self.output is None:
            answers = [choice.as_answer() for choice in self.choices or []]
            return answers or [Answer(error="the server's answer holds no reply")]

        if self.status not in (None, "completed", "incomplete"):
            return [Answer(error=f"the request's status is '{self.status}'")]
        details = self.incomplete_details or {}
        finish_reason = details.get("reason") or self.status
        text = "\n\n".join(item.text for item in self.output if item.type == "message")
        has_reasoning = any(item.type == "reasoning" for item in self.output)
        return [answer_of(text, finish_reason, has_reasoning)]
