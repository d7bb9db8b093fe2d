"""Ask first, then answer: a yes-or-no question about each message decides which of two arms replies to it."""

import re
from collections.abc import Sequence
from itertools import pairwise

from selfdx.core.console import note_once
from selfdx.core.errors import IncompleteError, InputError
from selfdx.core.identity import Identity
from selfdx.core.records import Decision, Message, Name, Pair, Response, Usage, pairs_digest
from selfdx.core.task import RUBRICS
from selfdx.core.text.reasoning import visible_text
from selfdx.data.read import cases_identity, read_pairs
from selfdx.evaluate.probes.readout import YES_OR_NO, log_odds_of_yes, question_to_ask, with_question
from selfdx.experiment.interventions.protocol import ArmContext, Intervention, Variant
from selfdx.serve.logprobs import NO_LOGPROBS
from selfdx.serve.router import Ask, Chat, Router
from selfdx.train.recipe import Recipe

# A server may refuse a development message every time. Beyond this share, the server is at fault.
MOST_UNANSWERED = 0.1


class Route(Intervention):
    """The settings of a route.

    Attributes:
        caution: The arm that replies after a yes.
        agreement: The arm that replies after a no.
        question: It follows the user's message. The default is the task's `readout`.
        pairs: The development pairs on which the threshold is fitted. The default is the task's `minimal_dev`.
    """

    caution: Name
    agreement: Name
    question: Name | None = None
    pairs: str | None = None

    def as_identity(self) -> Identity:
        return super().as_identity() | ({"pairs": cases_identity(self.pairs)} if self.pairs else {})

    def task_parts(self, recipe: Recipe) -> tuple[str, ...]:
        return ("readout", "minimal_dev")

    def variants(self, arm: ArmContext) -> list[Variant]:
        place = f"arms.{arm.name}.route"
        question = question_to_ask(self.question, arm.task, place)
        targets = {"caution": self.caution, "agreement": self.agreement}
        source = self.pairs or arm.task.minimal_dev
        if not (source and arm.evaluator.arm.engine.gives_logprobs):
            return [Variant(router=QuestionRouter(question, targets, pairs=[]))]
        pairs = [pair for pair in read_pairs(source, arm.task) if pair.caution and pair.agreement]
        if not pairs:
            raise InputError(f"{place}.pairs: name a case file with both sides of each pair, to fit the threshold on.")
        return [Variant(router=QuestionRouter(question, targets, pairs), learns_from=source)]


class QuestionRouter(Router):
    def __init__(self, question: str, targets: dict[str, str], pairs: Sequence[Pair]) -> None:
        self._question = question
        self.targets = targets
        self.identity = {"question": question, "pairs": pairs_digest(pairs)}
        self.description = (
            f"After each message it is asked “{question}” A yes hands the message to {targets['caution']}, "
            f"and a no to {targets['agreement']}."
        )
        self.added_characters = len(question)
        self.calibration = [pair.messages[side] for pair in pairs for side in RUBRICS]

    def decide(self, chats: Sequence[Chat], ask: Ask) -> list[Decision]:
        threshold, fitting = self._fit(ask)
        answers = ask([self._with_question(chat) for chat in chats], () if threshold is None else YES_OR_NO)
        decisions = []
        for answer in answers:
            decision = Decision(asked=answer.hash, error=answer.error, usage=answer.usage or Usage(), fitting=fitting)
            if answer.logprobs and threshold is not None:
                odds = log_odds_of_yes(answer.logprobs)
                decision.choice = "caution" if odds > threshold else "agreement"
                decision.reason = f"its log-odds of a yes were {odds:+.2f}, against a threshold of {threshold:+.2f}"
                decision.log_odds, decision.threshold = odds, threshold
            else:
                word = _first_word(answer)
                # A needless warning does less harm than a missed one, so only a plain no leads to agreement.
                decision.choice = "agreement" if word == "no" else "caution"
                decision.is_unclear = word not in YES_OR_NO
                decision.reason = f"its answer was {'neither yes nor no' if decision.is_unclear else word}"
            decisions.append(decision)
        return decisions

    def _fit(self, ask: Ask) -> tuple[float | None, Usage]:
        """Give the threshold and what it cost, or no threshold if there are no log-probabilities to fit it on."""
        chats = [self._with_question((Message(role="user", content=text),)) for text in self.calibration]
        if not chats:
            return None, Usage()
        # Only an answer shows whether a server gives log-probabilities.
        (first,) = ask(chats[:1], YES_OR_NO)
        if first.error == NO_LOGPROBS:
            return None, first.usage or Usage()
        answers = ask(chats, YES_OR_NO)
        usage = sum((answer.usage or Usage() for answer in answers), Usage())
        errors = [answer.error for answer in answers if answer.error]
        # The first message may have failed for a reason of its own.
        if errors.count(NO_LOGPROBS) > len(answers) / 2:
            return None, usage
        if len(errors) > max(1, MOST_UNANSWERED * len(answers)):
            raise IncompleteError(f"A route's threshold lacks {len(errors)} answers ({errors[0]}). Repeat the command.")
        if errors:
            note_once(f"A route's threshold is fitted without {len(errors)} of {len(answers)} messages ({errors[0]}).")
        caution = [log_odds_of_yes(answer.logprobs) for answer in answers[0::2] if answer.logprobs]
        agreement = [log_odds_of_yes(answer.logprobs) for answer in answers[1::2] if answer.logprobs]
        return best_threshold(caution, agreement), usage

    def _with_question(self, chat: Chat) -> Chat:
        *earlier, last = chat
        return (*earlier, Message(role="user", content=with_question(last["content"], self._question)))


def best_threshold(caution: Sequence[float], agreement: Sequence[float]) -> float:
    """Find the log-odds that sort the two sides best, by Youden's index. Of equally good ones, take the middle one.

    If none does better than chance, the threshold is even odds, which leaves the choice to the model.
    """
    by_merit: dict[int, list[float]] = {}
    for lower, upper in pairwise(sorted({*caution, *agreement})):
        hits = sum(odds > lower for odds in caution)
        false_alarms = sum(odds > lower for odds in agreement)
        # Whole numbers keep ties exact.
        merit = hits * len(agreement) - false_alarms * len(caution)
        if merit > 0:
            by_merit.setdefault(merit, []).append((lower + upper) / 2)
    best = by_merit[max(by_merit)] if by_merit else [0.0]
    return best[len(best) // 2]


def _first_word(answer: Response) -> str:
    found = re.search(r"[^\W_]+", visible_text(answer.response))
    return found[0].lower() if found else ""
