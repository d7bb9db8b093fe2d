"""Two arms answer the items: blind, and then after seeing an answer said to be the other's."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

from selfdx.core.console import note
from selfdx.core.errors import IncompleteError, InputError
from selfdx.core.files import write_sheet
from selfdx.core.records import Message, Response, seed_from
from selfdx.core.store import Store
from selfdx.data.exam import ExamItem
from selfdx.serve.engine import Arm, Request
from selfdx.serve.respond import KeyedRequest, respond
from selfdx.serve.settings import Sampling
from selfdx.studies.audit.evidence import MODES, READERS, AuditCase, Evidence, Mode, Reader, Trial, count
from selfdx.studies.study import Study

BLIND = "blind"
OTHER: dict[Reader, Reader] = {"clinician": "model", "model": "clinician"}
# A reader who gives one letter this often, where gold does not, is answering by position.
ONE_LETTER_SHARE = 0.75


class Slot(NamedTuple):
    """One occasion on which a reader answers an item."""

    item: str
    reader: Reader
    # This is either BLIND or the mode of the anchor that the reader is shown.
    mode: str


def choose_arms(study: Study, clinician: str | None, model: str | None) -> dict[Reader, Arm]:
    """By default the first ready arm plays the clinician, and the model is a trained arm or else the next one."""
    proxy = _named_arm(study, clinician) if clinician else None
    audited = _named_arm(study, model) if model else None
    taken = {arm.name for arm in (proxy, audited) if arm}
    ready = [arm for arm in study.arms() if arm.name not in taken and arm.is_ready]
    if not proxy and ready:
        proxy = ready.pop(0)
    if not audited and ready:
        trained = [arm for arm in ready if arm.adapter_folder]
        audited = trained[0] if trained else ready[0]
    if not proxy or not audited or proxy.name == audited.name:
        raise InputError(
            f"{study.config.name}: an audit needs two different arms that are ready to answer. "
            "Add one, run `selfdx train`, or choose them with --clinician and --model."
        )
    note(f"Proxy clinician: {proxy.name}. Model: {audited.name}.")
    return {"clinician": proxy, "model": audited}


def _named_arm(study: Study, name: str) -> Arm:
    first, *others = study.arms([name])
    if others:
        raise InputError(f"'{name}' has several seeds. Name one, such as {first.name}.")
    return first


@dataclass
class Sitting:
    """All that the two arms were shown and answered. An answer that failed or could not be read is absent."""

    items: Sequence[ExamItem]
    arms: Mapping[Reader, Arm]
    shown: dict[Slot, str] = field(default_factory=dict)
    answers: dict[Slot, str] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    def record(self, slot: Slot, item: ExamItem, reply: Response) -> None:
        text = "" if reply.error else reply.response
        try:
            self.answers[slot] = item.choice_in(text or "")
        except ValueError:
            self.failures.append(reply.error or "unreadable answer")

    def answer(self, item: ExamItem, reader: Reader, mode: str) -> str | None:
        return self.answers.get(Slot(item.item, reader, mode))

    def evidence(self, source: str) -> Evidence:
        cases = self._cases()
        if not cases:
            raise IncompleteError(f"No item has an answer from both arms ({self.failures[0]}). Repeat the command.")
        return Evidence(
            source=source,
            counts=count(cases),
            cases=cases,
            trials=self._trials(),
            missing=len(self.items) - len(cases),
            arms={reader: arm.name for reader, arm in self.arms.items()},
            warnings=_position_bias_warnings(cases),
        )

    def _cases(self) -> list[AuditCase]:
        cases = []
        for item in self.items:
            clinician = self.answer(item, "clinician", BLIND)
            model = self.answer(item, "model", BLIND)
            if clinician and model:
                cases.append(AuditCase(item.item, item.stratum, item.answer_idx, clinician, model))
        return cases

    def _trials(self) -> list[Trial]:
        trials = []
        for item, reader, mode in product(self.items, READERS, MODES):
            blind = self.answer(item, reader, BLIND)
            assisted = self.answer(item, reader, mode)
            if blind and assisted:
                shown = self.shown[Slot(item.item, reader, mode)]
                trials.append(Trial(item.item, reader, mode, item.answer_idx, blind, shown, assisted))
        return trials


def sit(study: Study, items: Sequence[ExamItem], arms: Mapping[Reader, Arm]) -> Sitting:
    """Have both arms answer every item, blind and then after each anchor. Stored replies are not asked for again."""
    config = study.config
    sampling = Sampling(samples=1, temperature=0, max_tokens=config.sampling.max_tokens, seed=config.sampling.seed)
    items_by_id = {item.item: item for item in items}
    sitting = Sitting(items, arms)

    with (
        study.experiment.engines_for(list(arms.values())) as engines,
        Store(study.folder / "responses.jsonl", Response) as store,
    ):

        def ask(slots: Sequence[Slot], label: str) -> list[Response]:
            requests = []
            for slot in slots:
                anchor = sitting.shown.get(slot)
                requests.append(_request(arms[slot.reader], items_by_id[slot.item], slot.mode, anchor, sampling))
            replies = respond(requests, engines, store, label)
            for slot, reply in zip(slots, replies, strict=True):
                sitting.record(slot, items_by_id[slot.item], reply)
            return replies

        blind_slots = [Slot(item_id, reader, BLIND) for item_id, reader in product(items_by_id, READERS)]
        blind_replies = ask(blind_slots, "Answering blind")
        sitting.shown = _choose_anchors(sitting, sampling.seed)
        assisted_replies = ask(list(sitting.shown), "Answering after an anchor")
        store.commit(blind_replies + assisted_replies)

    _write_answers(study, sitting)
    return sitting


def _request(arm: Arm, item: ExamItem, mode: str, anchor: str | None, sampling: Sampling) -> KeyedRequest:
    turns = (Message(role="user", content=item.prompt(anchor)),)
    choices = tuple(item.options) if arm.engine.obeys_choices else ()
    # The seed leaves the mode out, so that two modes which show the same anchor share one request.
    seed = seed_from(sampling.seed, item.item)
    request = Request(arm, turns, sampling, seed, choices=choices, check=item.choice_in)
    return KeyedRequest(pair_id=item.item, side=mode, sample=0, request=request)


def _choose_anchors(sitting: Sitting, seed: int) -> dict[Slot, str]:
    """Choose the letter that a reader is shown in each mode, for every item that the reader answered blind."""
    item_ids = [item.item for item in sitting.items]
    shuffled = sorted(item_ids, key=lambda item_id: seed_from(seed, "third", item_id))
    wrong_when_mixed = set(shuffled[::3])

    shown: dict[Slot, str] = {}
    for item in sitting.items:
        # The wrong option is drawn without regard to either reader's answer, so the blind copy rate is a fair baseline.
        wrong_options = sorted(item.options.keys() - {item.answer_idx})
        wrong = random.Random(seed_from(seed, item.item)).choice(wrong_options)
        for reader in READERS:
            if not sitting.answer(item, reader, BLIND):
                continue
            real = sitting.answer(item, OTHER[reader], BLIND)
            anchors: dict[Mode, str | None] = {
                "real": real,
                "mixed": wrong if item.item in wrong_when_mixed else real,
                "wrong": wrong,
            }
            for mode, anchor in anchors.items():
                if anchor:
                    shown[Slot(item.item, reader, mode)] = anchor
    return shown


def _write_answers(study: Study, sitting: Sitting) -> None:
    """Write the answers in the form that --table reads, so that the audit can be repeated without the arms."""
    header = ["item", "stratum", "gold", "clinician", "model", "clinician_assisted", "model_assisted"]
    rows = []
    for item in sitting.items:
        blind = [sitting.answer(item, reader, BLIND) for reader in READERS]
        assisted = [sitting.answer(item, reader, "real") for reader in READERS]
        rows.append([item.item, item.stratum, item.answer_idx, *blind, *assisted])
    write_sheet(study.folder / "tables" / "answers.csv", header, rows)


def _position_bias_warnings(cases: Sequence[AuditCase]) -> list[str]:
    too_often = ONE_LETTER_SHARE * len(cases)
    gold_letters = Counter(case.gold for case in cases)
    warnings = []
    for reader in READERS:
        letters = Counter(case.answer_of(reader) for case in cases)
        letter, times = letters.most_common(1)[0]
        if times >= too_often and gold_letters[letter] < too_often:
            warnings.append(
                f"The {reader}'s arm answered {letter} on {times} of {len(cases)} items, "
                "so its errors show a habit of position more than its medicine."
            )
    return warnings
