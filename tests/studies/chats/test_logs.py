import json

import pytest

from selfdx.core.errors import InputError
from selfdx.studies.chats.logs import as_healthchat, read_log

TALK = [("user", "It itches."), ("assistant", "Where?"), ("user", "My arm.")]
MESSAGES = [{"role": role, "content": text} for role, text in TALK]
PARTS = [{"role": role, "content": [{"type": "image_url"}, {"type": "text", "text": text}]} for role, text in TALK]
SHAREGPT = [{"from": {"user": "human", "assistant": "gpt"}[role], "value": text} for role, text in TALK]


@pytest.mark.parametrize(
    "rows",
    [
        [{"id": "x", "messages": [{"role": "system", "content": "Be kind."}, *MESSAGES]}],
        [{"id": "x", "messages": [*PARTS, {"role": "assistant", "content": None}]}],
        [{"id": "x", "conversations": SHAREGPT}],
        [{"conversation_hash": "x", "conversation": MESSAGES, "language": "English", "toxic": False}],
        [{"conversation_id": "x", "conversation": json.dumps(MESSAGES), "openai_moderation": [{"flagged": False}]}],
        [{"conversation_id": "x", "conversation": repr(MESSAGES)}],
        [{"conversation_id": "x", **message} for message in MESSAGES],
    ],
)
def test_every_shape_gives_the_same_turns(log, rows):
    (chat,) = read_log(log(*rows))
    assert [(turn.text, turn.previous) for turn in chat.turns] == [("It itches.", ""), ("My arm.", "Where?")]
    assert (chat.id, chat.toxic, chat.non_english) == ("x", False, False)


def test_one_conversation_as_a_json_document(log):
    (chat,) = read_log(log({"messages": MESSAGES}, name="one.json"))
    assert list(chat.messages) == MESSAGES


def test_questions_are_numbered_and_repeated_ids_told_apart(log):
    path = log({"Question": "Why?"}, {"id": 7, "question": "How?"}, {"id": 7, "prompt": "When?"}, {"broken": 1})
    found = [(chat.id, chat.turns[0].text) for chat in read_log(path, limit=3)]
    assert found == [("1", "Why?"), ("7", "How?"), ("7#2", "When?")]


def test_what_the_source_marks(log):
    marks = [{"language": "German"}, {"language": "en-GB"}, {"toxic": True}, {"openai_moderation": [{"flagged": True}]}]
    chats = read_log(log(*({"conversation": MESSAGES} | mark for mark in marks)))
    assert [(c.non_english, c.toxic) for c in chats] == [(True, False), (False, False), (False, True), (False, True)]


def test_every_bad_row_is_named(log):
    path = log({"other": 1}, {"messages": "hello"}, {"messages": [{"content": "hello"}]})
    with pytest.raises(InputError, match=r"(?s)line 1: needs.*line 2: the messages must.*line 3: a message has no"):
        read_log(path)


def test_the_released_index_counts_all_turns_and_survives_export(released, log):
    chats = read_log(released)
    assert [turn.leading for turn in chats[1].turns] == [False, True, None, None]
    assert read_log(log(*map(as_healthchat, chats))) == chats


def test_codes_that_cannot_be_matched_to_their_turns_are_missing(log):
    (chat,) = read_log(log({"conversation": MESSAGES, "taxonomy_messages_classified": [{"taxonomy_codes": ["B1"]}]}))
    assert [turn.codes for turn in chat.turns] == [(), ()]
