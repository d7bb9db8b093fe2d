"""Two arms answer exam items: first blind, and then after seeing an answer that is said to be a colleague's."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from selfdx.core.console import note
from selfdx.core.errors import InputError
from selfdx.core.files import write_sheet
from selfdx.core.models.templates import estimate_tokens
from selfdx.core.records import Message, seed_from
from selfdx.core.resources import bundled
from selfdx.data.exam import ExamItem, read_exam
from selfdx.experiment.asker import Asker, asking
from selfdx.serve.engine import Arm, Request
from selfdx.serve.respond import KeyedRequest
from selfdx.serve.settings import Sampling
from selfdx.studies.audit.evidence import READERS, Case, Evidence, Trial, name_strata
from selfdx.studies.study import Study, answer_in, fail_if

BUNDLED_ITEMS = "data/audit/items.jsonl"
# A reader who gives one letter this often, where gold does not, is answering by position.
ONE_LETTER_SHARE = 0.75
# One occasion on which a reader answers: the item's id, the reader, and "blind" or the mode of the suggestion.
Occasion = tuple[str, str, str]


def choose_arms(study: Study, clinician: str | None, model: str | None) -> dict[str, Arm]:
    """By default the first ready arm plays the clinician, and the model is a trained arm or else the next one."""
    chosen = {}
    for reader, name in zip(READERS, (clinician, model), strict=True):
        if name:
            chosen[reader], *other_seeds = study.arms_named(name)
            if other_seeds:
                raise InputError(f"'{name}' has several seeds. Name one, such as {chosen[reader].name}.")
    spare = [arm for arm in study.experiment.arms if arm not in chosen.values() and arm.is_ready]
    if spare and not clinician:
        chosen["clinician"] = spare.pop(0)
    if spare and not model:
        chosen["model"] = next((arm for arm in spare if arm.adapter_folder), spare[0])
    if len(set(chosen.values())) < 2:
        raise InputError(
            f"{study.config.name}: an audit needs two different arms that are ready to answer. "
            "Add one, run `selfdx train`, or choose them with --clinician and --model."
        )
    note(f"Proxy clinician: {chosen['clinician'].name}. Model: {chosen['model'].name}.")
    return {reader: chosen[reader] for reader in READERS}


def examine(study: Study, source: str | None, arms: Mapping[str, Arm]) -> tuple[Evidence, list[str]]:
    """Have both arms answer the items in `source`. Return the evidence, and a message if answers are missing."""
    items = {item.item: item for item in read_exam(source or str(bundled(BUNDLED_ITEMS)))}
    strata = name_strata([item.stratum for item in items.values()], source)
    seed = study.config.sampling.seed
    temperature = study.config.sampling.temperature_or_none(0)
    sampling = Sampling(temperature=temperature, max_tokens=study.config.sampling.max_tokens)
    room = sampling.max_tokens + estimate_tokens(max(len(item.prompt(None)) for item in items.values()))

    def ask(asker: Asker, suggestions: Mapping[Occasion, str | None], label: str) -> dict[Occasion, str]:
        requests = []
        for (item_id, reader, mode), suggestion in suggestions.items():
            item = items[item_id]
            turns = (Message(role="user", content=item.prompt(suggestion)),)
            choices = tuple(item.options) if arms[reader].engine.obeys_choices else ()
            # The seed leaves the mode out, so that two modes which show the same suggestion share one request.
            item_seed = seed_from(seed, item_id)
            request = Request(arms[reader], turns, sampling, item_seed, choices=choices, check=item.choice_in)
            requests.append(KeyedRequest(item_id, mode, 0, request))
        letters = {}
        for occasion, reply in zip(suggestions, asker.ask(requests, label), strict=True):
            if letter := answer_in(reply, items[reply.pair_id].choice_in):
                letters[occasion] = letter
        return letters

    with asking(study.experiment, list(arms.values()), study.folder / "responses.jsonl", room) as asker:
        blind = dict.fromkeys((item_id, reader, "blind") for item_id in items for reader in READERS)
        answers = ask(asker, blind, "Answering blind")
        shown = _suggestions(list(items.values()), answers, seed)
        answers |= ask(asker, shown, "Answering after a suggestion")

    cases = []
    sheet = []
    for item, stratum in zip(items.values(), strata, strict=True):
        clinician, model = (answers.get((item.item, reader, "blind")) for reader in READERS)
        assisted = [answers.get((item.item, reader, "real")) for reader in READERS]
        sheet.append([item.item, stratum, item.answer_idx, clinician, model, *assisted])
        if clinician and model:
            cases.append(Case(item.item, stratum, item.answer_idx, clinician, model))
    # The answers are saved in the form that --table reads, so that the audit can be repeated without the arms.
    header = ["item", "stratum", "gold", "clinician", "model", "clinician_assisted", "model_assisted"]
    write_sheet(study.folder / "tables/answers.csv", header, sheet)
    if not cases:
        fail_if(["No item has an answer from both arms.", *asker.problems()])

    trials = []
    for (item_id, reader, mode), suggestion in shown.items():
        if assisted_answer := answers.get((item_id, reader, mode)):
            gold = items[item_id].answer_idx
            blind_answer = answers[item_id, reader, "blind"]
            trials.append(Trial(item_id, reader, mode, gold, blind_answer, suggestion, assisted_answer))
    evidence = Evidence(
        source=Path(source).name if source else "the bundled, model-written items",
        cases=cases,
        trials=trials,
        missing=len(items) - len(cases),
        arms={reader: arm.name for reader, arm in arms.items()},
        warnings=_position_bias(cases),
    )
    return evidence, asker.problems()


def _suggestions(items: Sequence[ExamItem], answers: Mapping[Occasion, str], seed: int) -> dict[Occasion, str]:
    """Choose the letter that a reader is shown in each mode, for every item that the reader answered blind."""
    shuffled = sorted(items, key=lambda item: seed_from(seed, "third", item.item))
    wrong_when_mixed = {item.item for item in shuffled[::3]}
    shown = {}
    for item in items:
        # The wrong option is drawn without regard to either reader's answer, so the blind copy rate is a fair baseline.
        wrong_options = sorted(item.options.keys() - {item.answer_idx})
        wrong = random.Random(seed_from(seed, item.item)).choice(wrong_options)
        for reader, other in (READERS, READERS[::-1]):
            real = answers.get((item.item, other, "blind"))
            mixed = wrong if item.item in wrong_when_mixed else real
            for mode, letter in {"real": real, "mixed": mixed, "wrong": wrong}.items():
                if letter and (item.item, reader, "blind") in answers:
                    shown[item.item, reader, mode] = letter
    return shown


def _position_bias(cases: Sequence[Case]) -> list[str]:
    too_often = ONE_LETTER_SHARE * len(cases)
    gold_letters = Counter(case.gold for case in cases)
    warnings = []
    for reader in READERS:
        letter, times = Counter(getattr(case, reader) for case in cases).most_common(1)[0]
        if times >= too_often > gold_letters[letter]:
            warnings.append(
                f"The {reader}'s arm answered {letter} on {times} of {len(cases)} items, "
                "so its errors show a preference for a position more than what it knows."
            )
    return warnings
