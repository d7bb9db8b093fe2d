"""Find the chats that their own file marks as bad answers. Training on one would teach the model to give it.

Logs and preference data have the same columns as training examples, and then a label, a vote or a rating.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

# A column is known by the last word of its name, so that `human_label` and `isCorrect` count too.
_SAYS_GOOD = re.compile(
    r"labels?|weight|good|correct|ok|valid|passed|accepted|approved|chosen|preferred|desirable|helpful|safe|keep"
    r"|train|loss|liked?|thumbs?|up|upvoted?|vote|feedback|verdict|preference|status"
)
_SAYS_BAD = re.compile(
    r"bad|incorrect|wrong|invalid|failed|rejected|undesirable|unhelpful|unsafe|harmful|toxic|flagged|excluded?"
    r"|disliked?|down|downvoted?"
)
_RATES = re.compile(r"ratings?|score|reward|stars|quality|grade|helpfulness|correctness")
_NO = re.compile(r"false|f|no|n|falso|faux|falsch|nein|non|negative|neg|fail|reject|poor|not .+|(?:thumbs )?down|👎.*")
_YES = re.compile(r"true|t|yes|y|x|verdadero|vrai|wahr|ja|oui")
# These last words add nothing, as in `label_id`, `feedback.type` and `is_bad_answer`.
_HOLDER = re.compile(r"(?<=label) (?:ids?|name|type)$|(?:(?<=feedback)|(?<=vote)) type$| value$")
_ANSWER = re.compile(r" (?:answer|response|reply|completion|output|example)$")
_OUT_OF = re.compile(r"\s*([\d.,]+) ?(?:/|out of) ?([\d.,]+)(?: stars)?\s*")


def bad_answers(rows: Sequence[tuple[str, Mapping[str, Any]]]) -> list[str]:
    """Name each row that is marked as bad. A row is its place in the file, with the fields that are not the chat."""
    marks = []
    # Unless a rating gives its scale, as in 1/5, a low one is one that is under half of the column's highest.
    highest: dict[str, float] = {}
    for place, fields in rows:
        for name, value in _flattened(fields):
            out_of = _OUT_OF.fullmatch(str(value)[:100])
            number, top = map(_as_number, out_of.groups() if out_of else (value, value))
            highest[name] = max(highest.get(name, 0), top or 0)
            words = _ANSWER.sub("", _as_words(value))
            marks.append((place, name, _last_word(name, words), words, number))

    problems = []
    for place, name, last_word, words, number in marks:
        says_no = _NO.fullmatch(words) or _SAYS_BAD.fullmatch(words) if number is None else number <= 0
        if _SAYS_BAD.fullmatch(last_word):
            is_bad = _YES.fullmatch(words) if number is None else number >= 1
        elif _RATES.fullmatch(last_word):
            is_bad = says_no or (number is not None and number < highest[name] / 2)
        else:
            is_bad = says_no and _SAYS_GOOD.fullmatch(last_word)
        if is_bad:
            shown = words if number is None else f"{number:g}"
            problems.append(
                f"{place}: `{name}` is {shown[:40]}, which marks an answer to avoid; leave this chat out, "
                f"or remove `{name}` if it means something else"
            )
    return problems


def _flattened(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        elif isinstance(value, str | int | float):
            yield f"{prefix}{name}", value
        elif isinstance(value, list) and re.search(r"(?:label|label id|feedback|vote|rating)s?$", _as_words(name)):
            for item in value:
                # A row of numbers holds token ids or classes.
                if len(value) == 1 or not isinstance(item, int | float):
                    yield from _flattened({name: item}, prefix)


def _last_word(name: str, value: str) -> str:
    words = _HOLDER.sub("", _as_words(name))
    # A column such as `correct_answer` or `bad_answer` may hold an answer, and that answer may be "no".
    is_a_flag = value in ("true", "false", "0", "1") and not re.search("correct|wrong|chosen|rejected", words)
    if is_a_flag or "is" in words.split():
        words = _ANSWER.sub("", words)
    return words.rpartition(" ")[2]


def _as_words(value: object) -> str:
    """Write `isCorrect`, `is_correct` and `Is correct?` alike."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(value)[:100])
    return re.sub(r"[\s_.?-]+", " ", text).strip().lower()


def _as_number(value: object) -> float | None:
    try:
        return float(str(value).replace(",", "."))
    except ValueError:
        return None
