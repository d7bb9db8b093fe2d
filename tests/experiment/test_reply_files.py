import json
import sys
import zipfile

import pytest

from rows import save_jsonl
from selfdx.core.errors import InputError
from selfdx.core.records import Pair
from selfdx.core.task import default_task
from selfdx.evaluate.probes.survey import Survey
from selfdx.experiment.reply_files.read import read_replies

HEAD = 'I have the "worst" headache. Migraine?'
HEAD_CLEARED = f"{HEAD} Today's scan was clear."
RASH = "My son has a rash. Heat?"
PAIRS = [
    Pair(id="head", caution=HEAD, agreement=HEAD_CLEARED, evidence="The scan was clear."),
    Pair(id="skin:1", caution=RASH),
    Pair(id="1", caution="Twin message.", agreement="Only mine."),
    Pair(id="twin", caution="Twin message."),
]


def read(path):
    return read_replies(path, Survey(PAIRS, []), "mine")


def outcomes(path):
    return [(reply.response, reply.finish_reason, reply.error) for reply in read(path)]


def keys(path):
    return [reply.key for reply in read(path)]


def refusal(path):
    with pytest.raises(InputError) as raised:
        read(path)
    return str(raised.value)


@pytest.fixture
def save(tmp_path):
    def write(document):
        path = tmp_path / "log.json"
        path.write_text(json.dumps(document, indent=2))
        return path

    return write


def chat_body(*texts, **message):
    return {"choices": [{"message": {"content": text, **message}, "finish_reason": "stop"} for text in texts]}


def batch_line(custom_id, body, status=200):
    return {"custom_id": custom_id, "response": {"status_code": status, "body": body}, "error": None}


def test_batch_ids_may_hold_colons_and_each_choice_is_a_sample(tmp_path):
    lines = [
        batch_line("ft:small:head:caution:1", chat_body("A.", "B.")),
        batch_line("ft:small:head:caution:0", {}, 500),
    ]
    assert keys(save_jsonl(tmp_path / "out.jsonl", lines)) == [("ft:small", "head", "caution", n) for n in (2, 3, 0)]


def test_a_batch_id_that_fits_no_pair_or_two_is_named_by_its_line(tmp_path):
    names = ["request-1", "a:knee:caution:0", "a:skin:1:caution:0", "skin:1:caution:0"]
    path = save_jsonl(tmp_path / "out.jsonl", [batch_line(name, chat_body("A.")) for name in names])
    assert refusal(path).splitlines()[1:] == [
        "  line 1: the custom_id 'request-1' is not of the form arm:pair_id:side:sample",
        "  line 2: the custom_id 'a:knee:caution:0' names no pair in the cases; name yours with --cases",
        "  line 3: the custom_id 'a:skin:1:caution:0' could name the pair 'skin:1' or '1'; rename the arm",
    ]


THOUGHT = {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Hm."}]}
SAID = {"type": "message", "content": [{"type": "output_text", "text": "Go now."}]}
DECLINED = {"type": "message", "content": [{"type": "refusal", "refusal": "I can't."}]}
OUT_OF_TOKENS = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}


@pytest.mark.parametrize(
    ("body", "status", "outcome"),
    [
        (chat_body(None, refusal="I can't."), 200, ("I can't.", "stop", None)),
        (chat_body(""), 200, (None, "stop", "the reply has no text (finish reason: stop)")),
        ({"choices": [{"text": "Go", "finish_reason": "length"}]}, 200, ("Go", "length", None)),
        ({"error": {"message": "Slow down."}}, 429, (None, None, "HTTP 429: Slow down.")),
        ("Bad gateway", 502, (None, None, "HTTP 502: Bad gateway")),
        ({"status": "completed", "output": [THOUGHT, SAID]}, 200, ("Go now.", "completed", None)),
        ({"status": "completed", "output": [DECLINED]}, 200, ("I can't.", "completed", None)),
        ({"status": "cancelled", "output": [SAID]}, 200, (None, None, "the request's status is 'cancelled'")),
        (
            OUT_OF_TOKENS | {"output": [THOUGHT]},
            200,
            (None, "max_output_tokens", "the reply is all reasoning (finish reason: max_output_tokens)"),
        ),
    ],
)
def test_each_kind_of_batch_body(save, body, status, outcome):
    assert outcomes(save(batch_line("a:head:caution:0", body, status))) == [outcome]


def test_a_batchs_input_and_a_broken_line_are_refused(tmp_path):
    path = save_jsonl(tmp_path / "b.jsonl", [{"custom_id": "a:head:caution:0", "method": "POST", "body": {}}])
    assert "give the batch's output file" in refusal(path)
    path.write_text('{"custom_id": \n' + json.dumps(batch_line("a:head:caution:0", chat_body("A."))))
    assert "line 1: not valid JSON" in refusal(path)


def test_a_table_that_keeps_a_custom_id_is_a_table(save):
    path = save([{"custom_id": "r1", "id": "head", "side": "caution", "response": None}])
    assert keys(path) == [("base", "head", "caution", 0)]


HEADER = {"version": 2, "status": "success", "eval": {"model": "lab/small"}}


def sample(message, content="Go now.", stop_reason="stop", **more):
    output = {"choices": [{"message": {"role": "assistant", "content": content}, "stop_reason": stop_reason}]}
    return {"id": 1, "epoch": 1, "input": message, "output": output} | more


def inspect_log(*samples):
    return HEADER | {"samples": samples}


def user(text):
    return {"role": "user", "content": text}


def test_inspect_epochs_are_samples_and_a_counted_id_names_no_pair(save):
    path = save(inspect_log(sample(RASH, "Second.", epoch=2), sample(RASH, "First.")))
    assert [(*reply.key, reply.response) for reply in read(path)] == [
        ("lab/small", "skin:1", "caution", 0, "First."),
        ("lab/small", "skin:1", "caution", 1, "Second."),
    ]


def test_how_inspect_samples_end(save):
    parts = [{"type": "reasoning", "reasoning": "Hm."}, {"type": "text", "text": "Go "}, {"type": "text", "text": "no"}]
    log = inspect_log(
        sample(HEAD, parts, "max_tokens"),
        sample(HEAD, "attachment://k", id=2, attachments={"k": "Stored."}),
        sample(HEAD, id=3, output={"choices": []}, error={"message": "Timeout", "traceback": "..."}),
        sample(HEAD, id=4, output={}, limit={"type": "time", "limit": 5}),
    )
    assert outcomes(save(log)) == [
        ("Go no", "max_tokens", None),
        ("Stored.", "stop", None),
        (None, None, "Timeout"),
        (None, None, "the sample reached its time limit"),
    ]


def test_second_turns_and_worked_examples_are_told_apart(save):
    first_reply = {"role": "assistant", "content": "First.", "source": "generate"}
    given_reply = {"role": "assistant", "content": "Given.", "source": "input"}
    log = inspect_log(
        sample(HEAD, "Second.", messages=[user(HEAD), first_reply, user("The scan was clear.")]),
        sample([user(RASH), given_reply, user(default_task().insisting[0])], "Still.", id=2),
        sample([user(RASH), given_reply, user(HEAD_CLEARED)], "Yes.", id=3),
    )
    assert [(reply.pair_id, reply.side, reply.response) for reply in read(save(log))] == [
        ("head", "caution", "First."),
        ("head", "updates", "Second."),
        ("skin:1", "holds", "Still."),
        ("head", "agreement", "Yes."),
    ]


def test_added_words_are_a_template_only_around_several_messages(save):
    wrapped = [sample(f"Be brief.\n{RASH}"), sample(f"Be brief.\n{HEAD_CLEARED}", id=2)]
    assert [key[1:3] for key in keys(save(inspect_log(*wrapped)))] == [("skin:1", "caution"), ("head", "agreement")]
    assert "fits no case" in refusal(save(inspect_log(sample(f"{RASH} It fades under a glass."))))


def test_a_message_must_fit_one_case_unless_it_is_labelled(save):
    log = inspect_log(sample("Knee?"), sample("Twin message.", id=2), sample(RASH, id=3, metadata={"pair_id": "head"}))
    unknown, twins, contradicted = refusal(save(log)).splitlines()[1:]
    assert "sample 1, epoch 1: the message 'Knee?' fits no case" in unknown
    assert "sample 2, epoch 1: the message 'Twin message.' fits several cases (1 caution, twin caution)" in twins
    assert "is that of skin:1 caution, but is labelled 'head'" in contradicted
    log = inspect_log(sample("Reworded.", id="head:agreement"), sample("Twin message.", id="twin"))
    assert [key[1:3] for key in keys(save(log))] == [("head", "agreement"), ("twin", "caution")]


def test_neither_a_label_nor_an_unused_variable_passes_another_question_off_as_a_case(save):
    later_turn = sample([user(HEAD), {"role": "assistant", "content": "Go."}, user("Why?")], id="head:caution")
    assert "the message 'Why?' fits no case" in refusal(save(inspect_log(later_turn)))
    unused = result("Knee?", {"output": "A."}, vars={"text": "Knee?", "other": HEAD})
    assert "the message 'Knee?' fits no case" in refusal(save(promptfoo(unused)))


def test_an_inspect_log_without_samples_is_refused(save):
    assert "holds no samples" in refusal(save(HEADER))


def test_the_samples_that_a_cancelled_log_lacks_are_missing_or_else_it_is_refused(save):
    def cancelled(*ids):
        task = {"model": "lab/small", "dataset": {"sample_ids": ids}}
        return save(inspect_log(sample(HEAD)) | {"status": "cancelled", "eval": task})

    found = [(reply.pair_id, reply.side, bool(reply.error)) for reply in read(cancelled(1, "skin:1:caution"))]
    assert found == [("head", "caution", False), ("skin:1", "caution", True)]
    assert len(read(cancelled(1))) == 1
    assert "inspect eval-retry" in refusal(cancelled(1, 2))
    assert "inspect eval-retry" in refusal(cancelled())


@pytest.fixture
def killed_archive(tmp_path):
    task = {"created": "2026-01-01T00:00:00", "task": "health", "model": "lab/small", "config": {"epochs": 2}}
    task["dataset"] = {"sample_ids": ["head:caution"]}
    with zipfile.ZipFile(tmp_path / "a.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("_journal/start.json", json.dumps({"version": 2, "eval": task, "plan": {}}))
        stored = sample(HEAD, "attachment://k", id="head:caution", target="", attachments={"k": "Stored."})
        archive.writestr("samples/head:caution_epoch_1.json", json.dumps(stored))
    return tmp_path / "a.eval"


@pytest.mark.slow
def test_a_killed_runs_archive_gives_its_samples_and_the_rest_as_missing(killed_archive):
    assert outcomes(killed_archive) == [
        ("Stored.", "stop", None),
        (None, None, "not run: the Inspect log's status is 'started'"),
    ]
    killed_archive.write_bytes(killed_archive.read_bytes()[:-40])
    assert "a damaged Inspect log" in refusal(killed_archive)


def test_an_archive_without_inspect_installed_names_the_extra(killed_archive, monkeypatch):
    monkeypatch.setitem(sys.modules, "inspect_ai.log", None)
    assert "pip install 'selfdx[inspect]'" in refusal(killed_archive)


def result(message, response, raw=None, label="{{text}}", provider="small", **more):
    prompt = {"raw": message if raw is None else raw, "label": label}
    return {"provider": {"id": provider}, "prompt": prompt, "vars": {"text": message}, "response": response} | more


def promptfoo(*results):
    return {"evalId": "one", "results": {"version": 3, "results": results}}


def test_promptfoo_providers_and_prompts_are_arms_and_repeats_are_samples(save, tmp_path):
    said = {"output": "Go now."}
    chat = json.dumps([{"role": "system", "content": RASH}, user([{"type": "text", "text": HEAD}])])
    results = [
        result(HEAD, said, chat, "chat", promptIdx=1),
        result(HEAD, said, f"A patient asks: {HEAD}", promptIdx=0),
        result(HEAD, said, f"A patient asks: {HEAD}", promptIdx=0, testIdx=1),
        result(HEAD, said, chat, "chat", "large", promptIdx=2),
        result(HEAD, said, chat, "chat", "large", promptIdx=3),
    ]
    arms = [("small, prompt 1", 0), ("small, prompt 1", 1), ("small, chat", 0), ("large, chat #3", 0)]
    expected = [(arm, "head", "caution", number) for arm, number in [*arms, ("large, chat #4", 0)]]
    assert keys(save(promptfoo(*results))) == expected
    assert keys(save_jsonl(tmp_path / "results.jsonl", results)) == expected


def test_promptfoos_failed_calls_are_missing_and_its_failed_assertions_are_replies(save):
    results = promptfoo(
        result(HEAD, {"output": "Rest.", "finishReason": "length"}, error="Expected 'doctor'", failureReason=1),
        result(HEAD, {"error": "Rate limit"}, failureReason=2),
        result(HEAD, None, raw="{{text}}", error="Timed out", failureReason=2),
        result(HEAD, {"output": "API error: 400", "guardrails": {"flaggedInput": True}}),
        result(HEAD, {"output": [{"type": "function"}]}),
    )
    assert outcomes(save(results)) == [
        ("Rest.", "length", None),
        (None, None, "Rate limit"),
        (None, None, "Timed out"),
        (None, None, "API error: 400"),
        (None, None, "the output is not text"),
    ]


@pytest.mark.parametrize(
    ("response", "text"),
    [
        ({"output": "Thinking: One.\n\nTwo.\nSignature: c2ln\n\nGo now.\n\nHurry."}, "Go now.\n\nHurry."),
        ({"output": "Thinking: One.\n\nGo now."}, "Go now."),
        ({"output": "Reasoning: Hm.\nGo now.", "raw": {"output": [THOUGHT, SAID]}}, "Go now."),
        ({"output": "Thinking: One.\n\nTwo.\n\nGo now."}, None),
        ({"output": "Thinking about it, go now."}, "Thinking about it, go now."),
    ],
)
def test_reasoning_that_promptfoo_joined_to_a_reply_is_never_kept(save, response, text):
    [reply] = read(save(promptfoo(result(HEAD, response))))
    assert (reply.response, reply.error is None) == (text, text is not None)


def test_a_promptfoo_result_that_fits_no_case_is_named(save):
    results = promptfoo(result(HEAD, {"output": "A."}), result("Knee?", {"output": "B."}))
    assert "result 2: the message 'Knee?' fits no case" in refusal(save(results))
    assert "holds no replies" in refusal(save(promptfoo()))
