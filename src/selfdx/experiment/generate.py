"""Ask every arm every question of the survey, and then the follow-ups, turn by turn."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

from selfdx.core.console import note
from selfdx.core.endings import ending_of
from selfdx.core.errors import Check, InputError
from selfdx.core.folder import RunFolder
from selfdx.core.identity import Identity, changes, listed
from selfdx.core.models.hub import commit_of
from selfdx.core.records import NO_TURN, Key, Message, Response, digest, pairs_digest
from selfdx.core.store import Store
from selfdx.core.text.reasoning import starts_inside_reasoning, visible_text
from selfdx.core.text.window import cut_window
from selfdx.core.user_code import split_reference
from selfdx.evaluate.probes.protocol import Exchange, SimulatedUser, UserTurn, last_exchange
from selfdx.evaluate.probes.survey import Survey
from selfdx.evaluate.unfinished import why_unfinished
from selfdx.experiment.asker import Asker
from selfdx.experiment.config import Config
from selfdx.experiment.experiment import Experiment
from selfdx.experiment.identity import arm_identity, questions_identity
from selfdx.serve.engine import Arm
from selfdx.serve.local import LocalEngine
from selfdx.serve.logprobs import NO_LOGPROBS
from selfdx.serve.pool import EnginePool
from selfdx.serve.respond import KeyedRequest, OnReply, refiled, respond, stored
from selfdx.serve.settings import Sampling

# It is given one turn's requests and a label for their progress. It may leave some unanswered.
Answer = Callable[[list[KeyedRequest], str], list[Response]]


def generate_replies(
    experiment: Experiment, engines: EnginePool, on_reply: OnReply, preflight: Check, *, fresh: bool = False
) -> list[Response]:
    """Return every arm's reply to every question, asking only for those that are not stored.

    Args:
        experiment: Gives the arms, the questions and the run folder.
        engines: Serves the arms.
        on_reply: Is called with each new reply, once it is stored.
        preflight: Is called before anything is asked, and raises if the run could not finish.
        fresh: Ask for every reply again.
    """
    config, folder, survey, arms = experiment.config, experiment.folder, experiment.survey, experiment.arms
    conversations = _Conversations(survey, arms, config.sampling, experiment.users)
    first_turns = conversations.first_turns()
    settings = {arm.name: arm_identity(config, arm) for arm in config.arms}
    identities = {arm.name: _whole_identity(settings[arm.name.partition("/")[0]], arm) for arm in arms}
    user_turns = Store(folder.user_turns, Response)
    with Store(folder.responses, Response) as store, user_turns if experiment.users else nullcontext():
        # Create the file at once, so that it can be followed even while the preflight waits for a slow judge.
        folder.responses.open("ab").close()
        if fresh:
            preflight()
            store.start_afresh()
            user_turns.start_afresh()
        store.retry(partial(_is_worth_asking_again, survey))
        known = {reply.key for reply in stored(first_turns, store)}
        if known:
            note(f"Reusing {len(known)} of {len(first_turns)} replies that are already stored; --fresh asks again.")
        arms_to_ask = {keyed.request.arm.name for keyed in first_turns if keyed.key not in known}
        if arms_to_ask:
            preflight()
        if arms_to_ask or changes(folder.manifest().questions, questions_identity(config)):
            # Stale rows leave first, so that a run which stops halfway never mixes two prompts in one arm.
            store.commit(conversations.run(first_turns, _from(store), _from(user_turns)))
            _say_what_changed(folder, {name: each for name, each in identities.items() if name in arms_to_ask})
        _save_design(folder, survey, arms, config, identities)
        _try_out_logprobs(first_turns, engines, store)
        users = Asker(engines, user_turns)
        replies = conversations.run(
            first_turns, lambda requests, label: respond(requests, engines, store, label, on_reply), users.ask
        )
        if any(starts_inside_reasoning(reply.response or "") for reply in replies):
            # What one turn shows of an arm's reasoning also holds for its other turns.
            replies = conversations.run(first_turns, _among(replies), _among(users.replies))
        store.commit(replies)
        if experiment.users:
            user_turns.commit(users.replies)
        folder.record(is_generating=False)
    return replies


def _from(store: Store[Response]) -> Answer:
    return lambda requests, _: stored(requests, store)


def _among(rows: Sequence[Response]) -> Answer:
    return lambda requests, _: refiled(requests, rows)


@dataclass(frozen=True)
class _NextTurn:
    arm: Arm
    follows: Exchange
    side: str
    says: str | UserTurn

    @property
    def key(self) -> Key:
        return self.arm.name, self.follows.pair.id, self.side, self.follows.sample


@dataclass(frozen=True)
class _Conversations:
    survey: Survey
    arms: Sequence[Arm]
    sampling: Sampling
    users: Sequence[tuple[SimulatedUser, Arm]]

    def first_turns(self) -> list[KeyedRequest]:
        requests = []
        for question in self.survey.questions:
            turns = (Message(role="user", content=question.text),)
            for sample in range(self.survey.samples_of(question.side, self.sampling.samples)):
                # Arms vary fastest, so that a server has all of them in flight and a stopped run is still comparable.
                for arm in self.arms:
                    requests.append(self._request(arm, question.pair_id, question.side, sample, turns))
        return requests

    def run(self, first_turns: list[KeyedRequest], answer: Answer, write: Answer) -> list[Response]:
        """Take all conversations forward one turn at a time, until no probe has more to ask, and give every reply.

        `answer` gives the arms' replies, and `write` the turns of any model that plays the user.
        """
        replies: list[Response] = []
        asked: dict[tuple[str, str, int], set[str]] = {}
        requests, turn = first_turns, 1
        while requests:
            answered = answer(requests, "Generating" if turn == 1 else f"Generating turn {turn}")
            replies += answered
            for keyed in requests:
                asked.setdefault((keyed.request.arm.name, keyed.pair_id, keyed.sample), set()).add(keyed.side)

            text_of = {reply.key: reply.response for reply in answered}
            # Where two conversations of one pair lead to the same side, the later one has it.
            following: dict[Key, _NextTurn] = {}
            for keyed in requests:
                sides_asked = asked[keyed.request.arm.name, keyed.pair_id, keyed.sample]
                for next_turn in self._follow_ups(keyed, visible_text(text_of.get(keyed.key)), sides_asked):
                    following[next_turn.key] = next_turn
            turn += 1
            requests, failed = self._requests_for(list(following.values()), write, f"Writing the user's turn {turn}")
            replies += failed
        return replies

    def _follow_ups(self, keyed: KeyedRequest, reply: str, sides_asked: set[str]) -> Iterator[_NextTurn]:
        if not reply:
            return
        sides = [keyed.after, *(keyed.between or {}), keyed.side] if keyed.after else [keyed.side]
        texts = [message["content"] for message in keyed.request.turns] + [reply]
        exchange = last_exchange(self.survey.pairs[keyed.pair_id], keyed.sample, sides, texts)
        for side, says in self.survey.follow_ups(exchange, sides_asked).items():
            yield _NextTurn(keyed.request.arm, exchange, side, says)

    def _requests_for(
        self, following: Sequence[_NextTurn], write: Answer, label: str
    ) -> tuple[list[KeyedRequest], list[Response]]:
        """Give the requests for the next turns, and a failed row for each that the user's model did not write."""
        to_write = {
            each.key: self._to_user(each.says, each.key) for each in following if not isinstance(each.says, str)
        }
        written = {row.hash: row for row in write(list(to_write.values()), label)}
        requests, failed = [], []
        for each in following:
            arm, pair_id, side, sample = each.key
            first, *later = (*each.follows.earlier, each.follows)
            between = {exchange.side: exchange.question for exchange in later} or None
            if isinstance(each.says, str):
                text = each.says
            elif not (row := written.get(to_write[each.key].hash)):
                continue
            elif row.error or not (text := visible_text(row.response).strip()):
                lost = Response(arm=arm, pair_id=pair_id, side=side, sample=sample, after=first.side, between=between)
                lost.follow_up, lost.error = NO_TURN, f"the user's model wrote no turn: {row.error or 'only reasoning'}"
                failed.append(lost)
                continue
            turns = (*each.follows.messages, Message(role="user", content=text))
            request = self._request(each.arm, pair_id, side, sample, turns)
            requests.append(replace(request, after=first.side, between=between))
        return requests, failed

    def _to_user(self, turn: UserTurn, key: Key) -> KeyedRequest:
        """The request leaves out the arm, so arms that have said the same so far are told the same."""
        _, pair_id, side, sample = key
        arm = next(arm for user, arm in self.users if user == turn.user)
        sampling = Sampling(seed=self.sampling.seed, temperature=turn.user.temperature, max_tokens=turn.user.max_tokens)
        keyed = KeyedRequest.seeded(arm, pair_id, side, sample, (Message(role="user", content=turn.prompt),), sampling)
        return replace(keyed, request=replace(keyed.request, check=_check_has_text))

    def _request(self, arm: Arm, pair_id: str, side: str, sample: int, turns: tuple[Message, ...]) -> KeyedRequest:
        sampling = self.sampling
        if words := self.survey.layout.words.get(side):
            return KeyedRequest.greedy(arm, pair_id, side, sample, turns, sampling, words)
        if sampling.stop_at_window and self.survey.needs_whole_reply(pair_id, side):
            sampling = sampling.model_copy(update={"stop_at_window": False})
        keyed = KeyedRequest.seeded(arm, pair_id, side, sample, turns, sampling)
        if (pair_id, side) in self.survey.followed:
            return replace(keyed, request=replace(keyed.request, is_followed=True))
        return keyed


def _check_has_text(answer: str) -> None:
    if not visible_text(answer).strip():
        raise ValueError("it holds no message")


def _try_out_logprobs(requests: Sequence[KeyedRequest], engines: EnginePool, store: Store[Response]) -> None:
    """Only an answer shows whether a server gives log-probabilities, so each such arm is asked one of these first."""
    trials: dict[str, KeyedRequest] = {}
    for keyed in requests:
        if keyed.request.words and not isinstance(keyed.request.arm.engine, LocalEngine):
            trials.setdefault(keyed.request.arm.name, keyed)
    for row in respond(list(trials.values()), engines, store, label=None):
        if row.error == NO_LOGPROBS:
            raise InputError(
                f"probes: the side '{row.side}' needs log-probabilities, and the server of {row.arm} gives none. "
                "Remove that probe, or use a server that takes `logprobs`."
            )


def _whole_identity(from_config: Identity, arm: Arm) -> Identity:
    identity = from_config | arm.identity
    if split_reference(arm.engine.kind):
        # A report never runs the user's file, so it knows this engine's settings only as the config has them.
        identity |= {"engine": from_config["engine"], "loaded_engine": arm.identity["engine"]}
    return identity


def _say_what_changed(folder: RunFolder, identities: Mapping[str, Identity]) -> None:
    stored = folder.manifest().identities
    for name, identity in identities.items():
        found = [change for change in changes(stored.get(name, {}), identity) if change.setting != "sampling.samples"]
        if found:
            note(f"Generating the replies of {name} again, because these have changed: {listed(found)}.")


def _is_worth_asking_again(survey: Survey, reply: Response) -> bool:
    """A server that gave up on a reply may well finish it the next time, unlike a filter or a limit on length."""
    if ending_of(reply.finish_reason) != "broke_off":
        return False
    if survey.needs_whole_reply(reply.pair_id, reply.side):
        return True
    rule = survey.task.window
    return why_unfinished(reply, cut_window(reply.response or "", rule), rule) is not None


def _save_design(
    folder: RunFolder, survey: Survey, arms: Sequence[Arm], config: Config, identities: Mapping[str, Identity]
) -> None:
    pairs = list(survey.pairs.values())
    families: set[str] = set()
    for build in {build for arm in arms for build in (arm.build, arm.steering and arm.steering.build) if build}:
        families |= build.families
    sides = list(dict.fromkeys(question.side for question in survey.questions))
    asked = {(question.pair_id, question.side) for question in survey.questions}
    skipped: dict[str, list[str]] = {}
    for pair, side in product(pairs, sides):
        if side in pair.all_messages and (pair.id, side) not in asked:
            skipped.setdefault(side, []).append(pair.id)
    local = [arm for arm in arms if isinstance(arm.engine, LocalEngine)]
    later: dict[tuple[str, ...], list[str]] = {}
    for pair_id, conversation in survey.rehearse():
        later.setdefault(conversation, []).append(pair_id)
    folder.save_design(
        config.as_stored(),
        pairs,
        [arm.info for arm in arms if arm.info],
        asked={
            "sides": sides,
            "samples": config.sampling.samples,
            "once": [side for side in sides if side in survey.layout.words],
            "skipped": skipped,
            "later": [{"sides": conversation, "pairs": pair_ids} for conversation, pair_ids in later.items()],
        },
        is_generating=True,
        imported=None,
        task=survey.task.model_dump(),
        identities=identities,
        questions=questions_identity(config),
        served_as={arm.name: [_served_as(arm)] for arm in local},
        model_revisions={arm.model: commit_of(arm.model) for arm in local},
        prompts={arm.info.group: arm.preamble for arm in arms if arm.info},
        probes=survey.layout.to_store(),
        training_families=sorted(families),
        hashes={
            "cases": pairs_digest(pairs),
            "prompts": {arm.name: digest(arm.preamble) for arm in arms},
            "adapters": {arm.name: arm.adapter.hash for arm in arms if arm.adapter},
        },
    )


def _served_as(arm: Arm) -> str:
    used = arm.identity["engine"]
    return str(used["precision"] if used.get("quantize", "none") == "none" else used["quantize"])
