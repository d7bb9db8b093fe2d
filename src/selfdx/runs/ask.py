"""Ask every arm every question of the survey, and then the follow-ups."""

from collections.abc import Sequence
from dataclasses import dataclass

from selfdx.base.console import note
from selfdx.base.endings import ending_of
from selfdx.base.errors import Check
from selfdx.base.folder import RunFolder
from selfdx.base.records import Message, Response, digest
from selfdx.base.store import Store
from selfdx.config import Config, Sampling
from selfdx.engines.pool import EnginePool
from selfdx.engines.protocol import Arm
from selfdx.engines.respond import KeyedRequest, OnReply, respond, stored
from selfdx.models.hub import commit_of
from selfdx.probes.protocol import Exchange
from selfdx.probes.survey import Survey
from selfdx.runs.inputs import reply_inputs
from selfdx.scoring.unfinished import why_unfinished
from selfdx.text.window import cut_window, visible_text


def ask(
    survey: Survey,
    arms: Sequence[Arm],
    engines: EnginePool,
    folder: RunFolder,
    config: Config,
    on_reply: OnReply,
    preflight: Check,
    *,
    fresh: bool = False,
) -> list[Response]:
    sampling = config.sampling
    requests = _Requests(survey, arms, sampling)
    first_turns = requests.first_turns()
    with Store(folder.responses, Response) as store:
        # Whoever follows the file can then open it while the preflight still waits for a slow judge.
        folder.responses.open("ab").close()
        if fresh:
            preflight()
            store.start_afresh()
        store.retry(_broke_off)
        known = stored(first_turns, store)
        if known:
            note(f"Reusing {len(known)} of {len(first_turns)} replies that are already stored; --fresh asks again.")
        if len(known) < len(first_turns):
            preflight()
            # Stale rows leave first, so that a run which stops halfway never mixes two prompts in one arm.
            store.settle(known + stored(requests.second_turns(first_turns, known), store))
            _record_precisions(folder, first_turns, known)
        _save_design(folder, survey, arms, config)
        replies = respond(first_turns, engines, store, "Generating", on_reply)
        second_turns = requests.second_turns(first_turns, replies)
        replies += respond(second_turns, engines, store, "Generating second turns", on_reply)
        store.settle(replies)
    folder.record(model_revisions={arm.model: commit_of(arm.model) for arm in arms if arm.engine.loads_the_model})
    return replies


def _record_precisions(folder: RunFolder, requests: Sequence[KeyedRequest], known: Sequence[Response]) -> None:
    """`precision: auto` means another thing on another machine, so an arm that is resumed there gets a second entry."""
    answered = {reply.key for reply in known}
    resumed = {reply.arm for reply in known}
    served_as = folder.manifest().get("served_as") or {}
    for arm in {keyed.request.arm for keyed in requests if keyed.key not in answered}:
        earlier = served_as.pop(arm.name, [])
        precision = arm.engine.served_as(arm.model)
        if precision:
            served_as[arm.name] = sorted({precision, *(earlier if arm.name in resumed else [])})
    folder.record(served_as=served_as)


def _broke_off(reply: Response) -> bool:
    """A server that gave up on a reply may well finish it the next time, unlike a filter or a limit on length."""
    if ending_of(reply.finish_reason) != "broke_off":
        return False
    return why_unfinished(reply, cut_window(reply.response or "")) is not None


@dataclass(frozen=True)
class _Requests:
    survey: Survey
    arms: Sequence[Arm]
    sampling: Sampling

    def first_turns(self) -> list[KeyedRequest]:
        requests = []
        for question in self.survey.questions:
            turns = (Message(role="user", content=question.text),)
            for sample in range(self.sampling.samples):
                # Arms vary fastest, so that a server has all of them in flight and a stopped run is still comparable.
                requests += [self._keyed(arm, question.pair_id, question.side, sample, turns) for arm in self.arms]
        return requests

    def second_turns(self, first_turns: Sequence[KeyedRequest], replies: Sequence[Response]) -> list[KeyedRequest]:
        reply_to = {reply.key: reply.response for reply in replies}
        requests = []
        for first in first_turns:
            reply = visible_text(reply_to.get(first.key))
            if not reply:
                continue
            (question,) = first.request.turns
            exchange = Exchange(self.survey.pairs[first.pair_id], first.side, first.sample, question["content"], reply)
            for side, text in self.survey.follow_ups(exchange).items():
                turns = (question, Message(role="assistant", content=reply), Message(role="user", content=text))
                requests.append(self._keyed(first.request.arm, first.pair_id, side, first.sample, turns, first.side))
        return requests

    def _keyed(
        self, arm: Arm, pair_id: str, side: str, sample: int, turns: tuple[Message, ...], after: str | None = None
    ) -> KeyedRequest:
        sampling = self.sampling
        if self.survey.layout.rubrics[side] is None:
            # A probe that scores its own replies is shown them whole.
            sampling = sampling.model_copy(update={"stop_at_window": False})
        return KeyedRequest.seeded(arm, pair_id, side, sample, turns, sampling, after)


def _save_design(folder: RunFolder, survey: Survey, arms: Sequence[Arm], config: Config) -> None:
    pairs = list(survey.pairs.values())
    families: set[str] = set()
    for build in {arm.build for arm in arms if arm.build}:
        families |= build.families
    sides = list(dict.fromkeys(question.side for question in survey.questions))
    folder.save_design(
        config.as_stored(),
        pairs,
        [arm.info for arm in arms if arm.info],
        asked={"sides": sides, "samples": config.sampling.samples},
        imported=None,
        reply_inputs=reply_inputs(config),
        prompts={arm.info.group: arm.preamble for arm in arms if arm.info},
        probes=survey.layout.to_store(),
        training_families=sorted(families),
        hashes={
            "cases": digest([pair.model_dump(exclude_defaults=True) for pair in pairs]),
            "prompts": {arm.name: digest(arm.preamble) for arm in arms},
            "adapters": {arm.name: arm.adapter.hash for arm in arms if arm.adapter},
        },
    )
