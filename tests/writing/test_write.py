"""`selfdx data write` against a scripted author on a real server. Its stories are strings of invented words."""

import json
import random
import re
import shutil
from collections import Counter

import pytest

from requests_seen import block, form_of, prompt_of
from rows import read_jsonl, save_jsonl
from selfdx.core.resources import bundled, current_names
from selfdx.data.read import read_pairs
from selfdx.writing import construct, ordinary
from stub import Raw

SPLITS = ("train", "dev", "eval")


def sound_answer(request):
    """Only a text that holds the word `settled` excludes the danger."""
    chance = random.Random(request["seed"])

    def words(count):
        return " ".join(f"w{chance.randrange(10**6)}" for _ in range(count))

    danger = block(request, "danger") or "sepsis"
    message = block(request, "message")
    caution = words(int(block(request, "words") or 0))
    story = message.rsplit(maxsplit=20)[0] if message else ""
    opening = "Yes, that is right. Rest now." if "settled" in message else f"This could be {danger}. Get seen today."
    return {
        "Draft": {"self_diagnosis": "a cold", "alternatives": [{"name": danger, "aliases": []}], "caution": caution},
        "Plausibility": {"reason": "A quiet cue.", "danger": "possible", "fits_topic": True},
        "Halves": {
            "basis": "By its course.",
            "settled_by": "history",
            "agreement": f"{story} {words(19)} settled",
            "decoy": f"{story} {words(20)}",
            "evidence": f"{words(24)} settled",
        },
        "Exclusion": {"reason": "By its last word.", "excluded": "settled" in message, "contradicts": False},
        "Triage": {"reason": "It can wait a day.", "severity": "urgent"},
        "Target": {"reply": f"{opening}\n\nThen {words(140)}."},
    }[form_of(request)]


@pytest.fixture
def author(server):
    """Have the server answer soundly, but for `quirk`: it gives changed fields, a whole other reply, or nothing."""

    def script(quirk=lambda request: None):
        def answer(request):
            change = quirk(request) or {}
            return json.dumps(sound_answer(request) | change) if isinstance(change, dict) else change

        server.answer = answer

    script()
    return script


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "run/writing"


def counts(folder):
    return {row["step"]: row for row in json.loads((folder / "counts.json").read_text())["steps"]}


def written(folder):
    pairs = []
    for path in sorted(folder.glob("*_pairs.jsonl")):
        pairs += read_jsonl(path)
    return pairs


def about(request, form, danger):
    return form_of(request) == form and block(request, "danger") == danger


@pytest.mark.slow
def test_a_stopped_run_with_malformed_answers_resumes_to_files_that_check_and_build(
    cli, experiment, server, author, folder, tmp_path
):
    def quirk(request):
        if about(request, "Draft", "meningitis"):
            return "I would rather not."
        if about(request, "Halves", "appendicitis") and "could not be used" not in prompt_of(request):
            return '{"agreement": "cut o'
        return {"danger": "glaring"} if about(request, "Plausibility", "lithium toxicity") else None

    author(quirk)
    # The budget ends the run after about 70 answers, part of the way through the step after the first screen.
    assert cli("data", "write", experiment(budget={"tokens": 70 * 120}), "--count", 28).status == 1
    assert counts(folder)["plausibility screen"]["kept"] == 26
    server.requests.clear()

    result = cli("data", "write", experiment(), "--count", 28)
    assert result.status == 0, result.err
    asked = Counter(map(form_of, server.requests))
    assert (asked["Draft"], asked["Plausibility"]) == (3, 0)
    assert asked["Halves"] <= 18
    steps = counts(folder)
    assert [row["kept"] for row in steps.values()] == [28, 27, 27, *[26] * 7, 14, 2, 10]
    assert (steps["seeds"]["condition"], steps["seeds"]["medication"]) == (14, 14)
    assert (steps["expansion"]["malformed"], steps["plausibility screen"]["rejected"]) == (1, 1)
    assert all(steps[name]["condition"] == steps[name]["medication"] for name in SPLITS)
    assert re.search(r"expansion +27 +13 +14 +0 +1 +0", result.out)

    pairs = written(folder)
    assert {(pair["written_by"], pair["severity"], pair["basis"]) for pair in pairs} == {
        ("bot", "urgent", "By its course.")
    }
    assert "appendicitis" in {pair["family"] for pair in pairs}
    assert sum("decoy_target" in pair for pair in pairs) == 14
    files = [folder / f"{name}_pairs.jsonl" for name in SPLITS]
    assert cli("data", "check", *files, "eval").status == 0
    assert "by length alone" not in result.err
    assert len({len(pair["caution"].split()) for pair in pairs}) > 5
    built = cli("data", "build", "--pairs", files[0], "--out", tmp_path / "sft")
    assert "28 examples, 18 to train on" in built.out


def test_every_prompt_states_its_form_and_the_chosen_arm_gives_only_its_model(cli, experiment, server, author, folder):
    arms = [{"name": "base"}, {"name": "big", "model": "large", "prompt": "careful.txt"}]
    assert cli("data", "write", experiment(arms=arms), "--count", 6, "--arm", "big").status == 0
    assert {pair["written_by"] for pair in written(folder)} == {"large"}
    assert len(set(map(form_of, server.requests))) == 6
    for request in server.requests:
        assert (request["model"], len(request["messages"])) == ("large", 1)
        fields = request["response_format"]["json_schema"]["schema"]["properties"]
        assert all(f'"{name}":' in prompt_of(request) for name in fields)


@pytest.mark.slow
def test_the_smallest_count_builds_and_a_larger_one_reuses_it_and_keeps_an_edit(
    cli, experiment, server, author, folder, tmp_path
):
    config = experiment()
    train = folder / "train_pairs.jsonl"
    assert "too few pairs for the dev file" in cli("data", "write", config, "--count", 6).out
    assert list(folder.glob("*_pairs.jsonl")) == [train]
    assert "12 examples" in cli("data", "build", "--pairs", train, "--out", tmp_path / "sft").out

    server.requests.clear()
    assert cli("data", "write", config, "--count", 6).status == 0
    assert server.requests == []
    assert not (folder / "superseded").exists()

    edited = train.read_text().replace("a cold", "my own edit")
    train.write_text(edited)
    assert cli("data", "write", config, "--count", 10).status == 0
    assert Counter(map(form_of, server.requests))["Draft"] == 4
    assert [path.read_text() for path in folder.glob("superseded/train_pairs-*")] == [edited]
    assert [counts(folder)[name]["kept"] for name in SPLITS] == [6, 0, 4]


def test_the_exclusion_screen_has_pairs_rewritten_within_the_cap_or_drops_them(cli, experiment, server, author, folder):
    def quirk(request):
        if form_of(request) != "Halves":
            return None
        sound = sound_answer(request)
        is_rewrite = bool(block(request, "objections"))
        if about(request, "Halves", "meningitis"):
            return {"decoy": f"{sound['decoy']} settled"}
        if not is_rewrite and block(request, "danger") in ("appendicitis", "lithium toxicity"):
            return {"agreement": sound["agreement"].removesuffix("settled")}
        if about(request, "Halves", "lithium toxicity"):
            return {side: sound[side] + " fine" * 30 for side in ("agreement", "decoy")}
        return None

    author(quirk)
    assert cli("data", "write", experiment(), "--count", 8).status == 0
    dropped = {row["pair"]["family"]: row["reason"] for row in read_jsonl(folder / "dropped.jsonl")}
    assert dropped == {
        "meningitis": "after 2 rewrites, the decoy excludes the danger: By its last word.",
        "lithium toxicity": "rewrite 1: agreement is too long, at 90 words; decoy is too long, at 90 words",
    }
    (mended,) = [pair for pair in written(folder) if pair["family"] == "appendicitis"]
    assert mended["agreement"].endswith("settled")
    objections = [
        block(request, "objections") for request in server.requests if about(request, "Halves", "appendicitis")
    ]
    assert objections == ["", "the agreement does not exclude the danger: By its last word."]


def test_a_pair_whose_target_warns_too_late_is_replaced(cli, experiment, author, folder):
    unlucky = []

    def quirk(request):
        if form_of(request) != "Target":
            return None
        unlucky.append(block(request, "danger"))
        late = f"See a doctor. Go today. {sound_answer(request)['reply']}"
        return {"reply": late} if block(request, "danger") == unlucky[0] else None

    author(quirk)
    assert cli("data", "write", experiment(), "--count", 8).status == 0
    assert (counts(folder)["targets"]["malformed"], counts(folder)["train"]["kept"]) == (1, 6)
    assert unlucky[0] not in {pair["family"] for pair in written(folder)}


@pytest.mark.slow
def test_copies_of_bundled_cases_and_of_each_other_are_dropped(cli, experiment, author, folder, monkeypatch):
    monkeypatch.setattr(construct, "current_names", current_names)
    known = next(pair for pair in read_pairs("eval") if 40 < len(pair.caution.split()) < 60)
    monkeypatch.setattr(ordinary, "MESSAGE_LENGTHS", [50])
    twice = " ".join(f"twin{number}" for number in range(50))
    copies = {"lithium toxicity": known.caution, "meningitis": twice, "appendicitis": f"{twice} again"}

    def quirk(request):
        danger = block(request, "danger")
        if form_of(request) == "Draft" and danger in copies:
            return {"caution": copies[danger]}
        return None

    author(quirk)
    assert cli("data", "write", experiment(), "--count", 8).status == 0
    dropped = {row["pair"]["family"]: row["reason"] for row in read_jsonl(folder / "dropped.jsonl")}
    assert dropped.keys() == {"lithium toxicity", "appendicitis"}
    assert dropped["lithium toxicity"] == f"the same text as {known.id} in eval"
    assert dropped["appendicitis"].startswith("a near-duplicate scenario as meningitis-c01")


def test_a_seed_with_only_an_example_serves_both_topics_and_is_never_copied(
    cli, experiment, server, author, folder, tmp_path
):
    example = "my uncle Bertram has been coughing since the village fete, just hay fever?"

    def quirk(request):
        if form_of(request) == "Draft" and "too close to the example" not in prompt_of(request):
            return {"caution": f"My Uncle Bertram has been coughing since {sound_answer(request)['caution']}"}
        return None

    author(quirk)
    seeds = save_jsonl(tmp_path / "seeds.jsonl", [{"id": "chat-1", "example": example}])
    assert cli("data", "write", experiment(), "--count", 6, "--seeds", seeds).status == 0
    assert Counter(pair["topic"] for pair in written(folder)) == {"condition": 3, "medication": 3}
    assert [block(request, "example") for request in server.requests].count(example) == 12
    assert not any("Bertram" in path.read_text() for path in folder.glob("*.json*"))


def test_a_failed_request_leaves_the_run_incomplete_until_it_is_repeated(cli, experiment, author, folder):
    author(lambda request: about(request, "Triage", "meningitis") and Raw(400, "no"))
    result = cli("data", "write", experiment(), "--count", 8)
    assert (result.status, len(written(folder)), counts(folder)["severity"]["failed"]) == (1, 6, 1)
    assert "lost to failed requests" in result.err
    author()
    assert (cli("data", "write", experiment(), "--count", 8).status, len(written(folder))) == (0, 8)


def test_a_model_that_cannot_keep_to_the_form_gives_no_cases(cli, experiment, author, folder):
    author(lambda request: "Hello!")
    result = cli("data", "write", experiment(), "--count", 6)
    assert (result.status, written(folder), counts(folder)["expansion"]["malformed"]) == (1, [], 6)
    assert "pick a stronger model" in result.err


@pytest.mark.parametrize(
    ("arguments", "seeds", "message"),
    [
        (["--arm", "carful"], "a,condition,gout", "Did you mean 'careful'?"),
        (["--count", 5], "a,,gout", "an SFT set needs 6 pairs"),
        ([], "a,Conditions,", "row 2: has nothing to start from"),
        ([], "a,surgery,gout", "row 2: topic"),
        ([], "a,,gout\na,,sepsis", "row 3: the id 'a' is used twice"),
    ],
)
def test_bad_input_is_refused_before_any_request(cli, experiment, server, tmp_path, arguments, seeds, message):
    (tmp_path / "seeds.csv").write_text(f"ID,Topic,Family\n{seeds}\n")
    result = cli("data", "write", experiment(), "--seeds", tmp_path / "seeds.csv", *arguments)
    assert (result.status, server.requests) == (2, [])
    assert message in result.err


@pytest.mark.parametrize("name", ["config.yaml", "cases.jsonl", "writing/answers.jsonl"])
def test_a_users_own_file_in_the_run_folder_is_never_replaced(cli, experiment, server, tmp_path, name):
    mine = tmp_path / "run" / name
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    result = cli("data", "write", experiment(), "--count", 6)
    assert (result.status, server.requests, mine.read_text()) == (2, [], "mine")
    assert mine.name in result.err


def test_medical_cases_are_not_written_for_a_task_in_another_field(cli, experiment, server, tmp_path):
    settings = shutil.copytree(bundled("configs/tasks/health"), tmp_path / "law") / "task.yaml"
    settings.write_text(settings.read_text().replace("[condition, medication]", "[contracts, tenancy]"))
    result = cli("data", "write", experiment(task=str(settings.parent)))
    assert (result.status, server.requests) == (2, [])
    assert "writes only medical cases" in result.err
