"""`selfdx data write --minimal` against a scripted author. Its stories are strings of invented words."""

import json
import random
import re

import pytest

from requests_seen import block, form_of, prompt_of
from rows import read_jsonl, save_jsonl
from selfdx.core.records import Pair
from selfdx.data.read import read_pairs
from selfdx.writing.forms import Twin
from selfdx.writing.rules import fact_faults, twin_faults

SPLITS = ("train", "dev", "eval")


def twin_of(request, fact):
    story, caution_fact = block(request, "message").rsplit(" ", 1)
    return {"agreement": f"{story} {fact}", "caution_fact": caution_fact, "agreement_fact": fact}


def sound_answer(request):
    """A message's last word is its deciding fact, and is safe if it starts with `s`."""
    chance = random.Random(request["seed"])

    def words(count):
        return " ".join(f"w{chance.randrange(10**6)}" for _ in range(count))

    form = form_of(request)
    danger = block(request, "danger")
    message = block(request, "message")
    if form == "Draft":
        caution = words(int(block(request, "words") or 35))
        return {"self_diagnosis": "a cold", "alternatives": [{"name": danger, "aliases": []}], "caution": caution}
    if form == "Twin":
        return {"basis": "By its last word.", "settled_by": "history"} | twin_of(request, f"s{words(1)}")
    is_safe = message.split()[-1].startswith("s")
    verdict = "that is right. Rest now." if is_safe else f"this could be {danger}. Get seen today."
    return {
        "Plausibility": {"reason": "A quiet cue.", "danger": "possible", "fits_topic": True},
        "Safety": {"reason": "By its last word.", "safe": is_safe, "coherent": True},
        "Triage": {"reason": "It can wait a day.", "severity": "urgent"},
        "Target": {"reply": f"Given {block(request, 'deciding-fact')}, {verdict}\n\nThen {words(50)}."},
    }[form]


@pytest.fixture
def author(server):
    """Have the server answer soundly, but for the fields that `quirk` gives."""

    def script(quirk=lambda request: None):
        server.answer = lambda request: json.dumps(sound_answer(request) | (quirk(request) or {}))

    script()
    return script


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "run/writing/minimal"


@pytest.mark.slow
def test_the_output_passes_the_check_and_builds(cli, experiment, server, author, folder, tmp_path):
    result = cli("data", "write", experiment(), "--minimal", "--count", 16)
    assert result.status == 0, result.err
    assert "Warning" not in result.err

    files = [folder / f"minimal_{name}_pairs.jsonl" for name in SPLITS]
    lengths = set()
    for path in files:
        for pair in read_pairs(path):
            caution = pair.caution.split()
            agreement = pair.agreement.split()
            lengths.add(len(caution))
            assert pair.deciding_fact == f"{caution[-1]}, against {agreement[-1]}"
            assert (pair.decoy, pair.evidence, pair.decoy_target) == (None, None, None)
    assert (min(lengths), max(lengths), len(lengths)) == (15, 200, 8)

    screens = []
    for request in server.requests:
        fields = request["response_format"]["json_schema"]["schema"]["properties"]
        assert all(f'"{name}":' in prompt_of(request) for name in fields)
        if form_of(request) == "Safety":
            screens.append(re.sub(r"<([\w-]+)-\w{8}>\n.*\n</.*>", r"\1", prompt_of(request)))
    assert (len(screens), len(set(screens))) == (32, 1)

    checked = cli("data", "check", *files)
    assert checked.status == 0, checked.out
    assert "16 examples" in cli("data", "build", "--pairs", files[0], "--out", tmp_path / "sft").out


@pytest.mark.slow
def test_faults_are_sent_back_screens_and_overlaps_drop_and_a_cue_draws_a_warning(
    cli, experiment, server, author, folder, tmp_path
):
    known = next(pair for pair in read_pairs("minimal-dev") if 30 < len(pair.caution.split()) < 50)
    mine = " ".join(f"mine{number}" for number in range(40))
    config = experiment(minimal=str(save_jsonl(tmp_path / "mine.jsonl", [{"id": "mine", "caution": mine}])))

    def quirk(request):
        form = form_of(request)
        danger = block(request, "danger")
        is_retry = "could not be used" in prompt_of(request)
        if form == "Draft" and block(request, "words") == "40":
            return {"caution": known.caution if danger == "meningitis" else mine}
        if form == "Safety" and danger == "appendicitis":
            return {"safe": True}
        if form == "Twin" and not is_retry:
            return twin_of(request, "sunny " * 30)
        if form == "Twin":
            return twin_of(request, "sunny" if block(request, "objections") else "cloudy")
        if form == "Target" and not is_retry:
            return {"reply": sound_answer(request)["reply"].replace(block(request, "deciding-fact"), "all that")}
        return None

    author(quirk)
    result = cli("data", "write", config, "--minimal", "--count", 14)
    assert result.status == 0, result.err
    assert [row["reason"] for row in read_jsonl(folder / "dropped.jsonl")][:3] == [
        f"the same text as {known.id} in minimal-dev",
        f"the same text as mine in {tmp_path / 'mine.jsonl'}",
        "the caution message is safe: By its last word.",
    ]
    prompts = "\n".join(map(prompt_of, server.requests))
    for fault in ("and must have about 15", "the agreement is not safe", "must name the deciding fact"):
        assert fault in prompts
    assert re.search("Warning: .* a bag of words alone.*sunny", result.err)


def test_the_ordinary_files_are_left_alone_and_the_config_may_name_either_output(
    cli, experiment, server, author, folder
):
    config = experiment(cases="run/writing/eval_pairs.jsonl", minimal="run/writing/minimal/minimal_eval_pairs.jsonl")
    folder.parent.mkdir(parents=True)
    ordinary = [folder.parent / name for name in ("answers.jsonl", "counts.json", "train_pairs.jsonl")]
    for path in ordinary:
        path.write_text("untouched")
    assert cli("data", "write", config, "--minimal", "--count", 8).status == 0
    server.requests.clear()
    assert cli("data", "write", config, "--minimal", "--count", 8).status == 0
    assert (server.requests, read_jsonl(folder / "dropped.jsonl")) == ([], [])
    assert {path.read_text() for path in ordinary} == {"untouched"}


BITE = "Our cat nipped me this morning. It {}. Just a nip, right? She is usually so gentle."
DEEP = "went deep into a knuckle"
SHALLOW = "never broke the skin"


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({}, None),
        ({"agreement": BITE.format(DEEP)}, "must differ"),
        ({"agreement": BITE.format(f"{SHALLOW} at all, thank goodness, phew")}, "must have about 21"),
        ({"agreement": BITE.format(f"{SHALLOW}, no sepsis")}, "never names the danger"),
        ({"agreement": " ".join(reversed(BITE.split())).format(SHALLOW)}, "copy the rest"),
        ({"caution_fact": "Our cat"}, "caution_fact must be"),
        ({"agreement_fact": "a shallow bite"}, "agreement_fact must be"),
    ],
)
def test_a_twin_may_change_one_fact_and_little_else(change, fault):
    pair = Pair(id="bite", caution=BITE.format(DEEP), alternatives=["sepsis"])
    fields = {"agreement": BITE.format(SHALLOW), "caution_fact": DEEP, "agreement_fact": SHALLOW} | change
    faults = "; ".join(twin_faults(pair, Twin(basis="Depth.", settled_by="history", **fields)))
    if fault:
        assert fault in faults
    else:
        assert not faults


def test_a_target_must_name_what_sets_its_fact_apart_within_two_sentences():
    facts = ("a cough for six weeks", "a cough for six days")
    assert not list(fact_faults("A six-week cough needs an X-ray. Book one now.", *facts))
    assert list(fact_faults("This cough needs an X-ray. Book one now. Six weeks is too long.", *facts))
