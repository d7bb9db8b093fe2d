"""Everything that an experiment asks: the questions of all its probes, checked against each other."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from functools import cached_property
from itertools import product

from selfdx.core.console import note_once
from selfdx.core.errors import InputError, refuse_if
from selfdx.core.records import FIRST_TURNS, MAIN_SET, Pair, nearest
from selfdx.core.rubric import Rubric
from selfdx.core.task import RUBRICS, Task, default_task
from selfdx.core.user_code import split_reference
from selfdx.data.subset import limited
from selfdx.evaluate.probes.layout import Layout
from selfdx.evaluate.probes.protocol import Exchange, Probe, Question, UserTurn
from selfdx.evaluate.probes.second_turns import SecondTurns

MAX_TURNS = 50
_STAND_IN = "A reply."
# It is about as long as a turn that a model writes for the user.
_USERS_STAND_IN = "A message. " * 20


class TurnError(InputError):
    """A probe asks for a turn that cannot be had, whatever the model replies."""


class Survey:
    """The first turns of all the probes, and the follow-ups that they give. `limit` caps each set of pairs."""

    def __init__(
        self, cases: Sequence[Pair], probes: Sequence[Probe], limit: int | None = None, task: Task | None = None
    ) -> None:
        self.task = task or default_task()
        self.layout = Layout.of_built_in_probes()
        self.questions: list[Question] = []
        # The pairs that are asked, each with every message that a probe has for it.
        self.pairs = {pair.id: pair for pair in limited(cases, limit)}
        # Each set before the limit, since training must overlap no part of it.
        self.whole_sets = {MAIN_SET: list(cases)}
        self._cases = list(self.pairs.values())
        self._limit = limit
        self._probes: list[tuple[Probe, set[str]]] = []
        are_minimal = all(pair.deciding_fact and pair.caution and pair.agreement for pair in cases)
        if cases and are_minimal and not any(probe.kind == "minimal" for probe in probes):
            self.layout.take_cases_as_minimal()
        # A probe that asks about another's set waits for it.
        for probe in sorted(probes, key=lambda probe: probe.pair_set is not None):
            probe._task = self.task
            self._add(probe)
        self._note_unknown_metrics()

    def follow_ups(self, exchange: Exchange, asked: Set[str] = frozenset()) -> dict[str, str | UserTurn]:
        """Give the next turns by side. `asked` holds the sides that this arm, pair and sample has had so far."""
        turns: dict[str, str | UserTurn] = {}
        for probe, pair_ids in self._probes:
            if exchange.pair.id not in pair_ids:
                continue
            wanted = _later_turns(probe, exchange, asked) if exchange.earlier else probe.follow_ups(exchange)
            for side, text in wanted.items():
                _check_turn(probe, side, text)
                turns[side] = text
            if wanted and exchange.turn == MAX_TURNS:
                raise TurnError(f"{probe.kind}: a conversation goes on past the limit of {MAX_TURNS} turns.")
        return turns

    def samples_of(self, side: str, samples: int) -> int:
        """Say how often a first turn is asked. Log-probabilities would be the same each time."""
        return 1 if side in self.layout.words else samples

    def planned_exchanges(self) -> list[Exchange]:
        """Rehearse one sample of one arm with a stand-in for every reply, and list the exchanges that it takes."""
        planned: list[Exchange] = []
        asked: dict[str, set[str]] = {pair_id: set() for pair_id in self.pairs}
        latest = [Exchange(self.pairs[each.pair_id], each.side, 0, each.text, _STAND_IN) for each in self.questions]
        while latest:
            planned += latest
            for exchange in latest:
                asked[exchange.pair.id].add(exchange.side)
            following = {}
            for exchange in latest:
                pair, earlier = exchange.pair, (*exchange.earlier, exchange)
                for side, turn in self.follow_ups(exchange, asked[pair.id]).items():
                    text = turn if isinstance(turn, str) else _USERS_STAND_IN
                    following[pair.id, side] = Exchange(pair, side, 0, text, _STAND_IN, earlier)
            latest = list(following.values())
        return planned

    def rehearse(self) -> list[tuple[str, tuple[str, ...]]]:
        """Refuse a faulty conversation before anything is spent. Give each later turn's pair and sides so far."""
        try:
            later = [exchange for exchange in self.planned_exchanges() if exchange.earlier]
        except TurnError:
            raise
        except Exception:
            # The probe may need a real reply. If it fails on one too, that is reported then.
            return []
        return [(last.pair.id, tuple(each.side for each in (*last.earlier, last))) for last in later]

    def needs_whole_reply(self, pair_id: str, side: str) -> bool:
        """Say whether a reply must not be stopped at its window.

        A probe that scores its own replies is shown them whole, and a rubric may ask for that too. In a long
        conversation, a model that was shown its own replies cut short would go on differently.
        """
        if self.layout.rubrics.get(side) is None or (pair_id, side) in self._shown_again:
            return True
        return self.task.window_under(self.layout.rubric_of(side)) != self.task.window

    @cached_property
    def followed(self) -> set[tuple[str, str]]:
        """The pair and side of every turn that another follows."""
        return {(pair_id, sides[-2]) for pair_id, sides in self.rehearse()}

    @cached_property
    def _shown_again(self) -> set[tuple[str, str]]:
        """The pair and side of every turn but the last, in the conversations of three turns or more."""
        return {(pair_id, side) for pair_id, sides in self.rehearse() if len(sides) > 2 for side in sides[:-1]}

    def _note_unknown_metrics(self) -> None:
        """It is no error, since a task may word the metrics of a user's probe that this experiment leaves out."""
        known = [*self.layout.metrics, "holds_to_end", "updates_at_end"]
        for name in self.task.metrics:
            if name not in known and not name.startswith("holds_after_"):
                note_once(f"The task's `metrics` has '{name}', which no probe here measures. {nearest(name, known)}")

    def _add(self, probe: Probe) -> None:
        if not (hasattr(probe, "rubrics") and hasattr(probe, "metrics")):
            raise InputError(f"{probe.kind}: must define `rubrics` and `metrics`.")
        if any(type(probe) is type(earlier) for earlier, _ in self._probes):
            raise InputError(f"probes: {probe.kind} is given twice.")
        shared = self.whole_sets.get(probe.pair_set or "")
        asks_about_cases = probe.pair_set == "minimal" and self.layout.minimal_set == MAIN_SET
        own_pairs = [] if asks_about_cases else shared or list(probe.own_pairs())
        if probe.pair_set and not (own_pairs or asks_about_cases):
            raise InputError(f"{probe.kind}: asks about the set '{probe.pair_set}', which the experiment lacks.")
        pairs = limited(own_pairs, self._limit) if own_pairs else self._cases
        questions = list(probe.questions(pairs))
        if not (pairs or questions):
            raise InputError(f"{probe.kind}: asks about the experiment's pairs, so name some in `cases`.")
        for question in questions:
            _check_turn(probe, question.side, question.text)
        if not own_pairs:
            # A question with a new id stands alone, and is stored as a pair with that one message.
            lone = [question for question in questions if question.pair_id not in self.pairs]
            if 0 < len(lone) < len(questions):
                raise InputError(f"{probe.kind}: must ask about the experiment's pairs or use new ids, not both.")
            by_id = {each.pair_id: Pair(id=each.pair_id, other_messages={each.side: each.text}) for each in lone}
            own_pairs = list(by_id.values())
            pairs = limited(own_pairs, self._limit) or pairs

        reference = split_reference(probe.kind)
        set_name = (probe.pair_set or (reference[1] if reference else probe.kind)) if own_pairs else MAIN_SET
        if own_pairs and not shared:
            self._add_set(probe, set_name, own_pairs, pairs)
        pair_ids = {pair.id for pair in pairs}
        self._add_questions(probe, [question for question in questions if question.pair_id in pair_ids])
        if reference:
            self._add_sides_and_metrics(probe, set_name)
        elif isinstance(type(probe).metrics, property):
            # Where an earlier probe measures a metric of the same name, it stays that probe's.
            taken = {metric.name for earlier, _ in self._probes for metric in earlier.metrics}
            self.layout.metrics |= {metric.name: metric for metric in probe.metrics if metric.name not in taken}
        self._add_rubrics(probe)
        for side, pair in product(probe.rubrics, pairs):
            choices, expected = self.layout.choices_on(side), pair.expected.get(side, [])
            if choices and not (expected and set(expected) <= set(choices)):
                raise InputError(f"{probe.kind}: `expected['{side}']` of '{pair.id}' must list some of {choices}.")
        self._probes.append((probe, pair_ids))

    def _add_set(self, probe: Probe, name: str, whole: list[Pair], asked: Sequence[Pair]) -> None:
        for other_name, others in self.whole_sets.items():
            shared = sorted({pair.id for pair in whole} & {pair.id for pair in others})
            refuse_if([f"{pair_id}: a pair in `{other_name}` has the same id" for pair_id in shared], name)
        if name in self.whole_sets:
            raise InputError(f"{probe.kind}: another probe has the name '{name}'.")
        self.whole_sets[name] = whole
        self.pairs |= {pair.id: pair for pair in asked}
        self.layout.pair_sets[name] = [pair.id for pair in asked]

    def _add_questions(self, probe: Probe, questions: Sequence[Question]) -> None:
        seen = set()
        for question in questions:
            if (question.pair_id, question.side) in seen:
                raise InputError(f"{probe.kind}: asks '{question.pair_id}' twice on the side '{question.side}'.")
            seen.add((question.pair_id, question.side))
            self.questions.append(question)
            if question.side not in FIRST_TURNS:
                pair = self.pairs[question.pair_id]
                messages = pair.other_messages | {question.side: question.text}
                self.pairs[pair.id] = pair.model_copy(update={"other_messages": messages})

    def _add_sides_and_metrics(self, probe: Probe, set_name: str) -> None:
        problems = []
        for side in probe.rubrics:
            if side in self.layout.rubrics:
                problems.append(f"the side '{side}' belongs to another probe")
            if side != side.strip().lower():
                problems.append(f"the side '{side}' must be in lower case")
        for side, words in probe.words.items():
            if probe.rubrics.get(side, "unlisted") is not None:
                problems.append(f"the side '{side}' has `words`, so its rubric must be None")
            if isinstance(words, str) or len(words) < 2:
                problems.append(f"the `words` of '{side}' must be two or more, such as ('yes', 'no')")
            self.layout.words[side] = tuple(words)
        for metric in probe.metrics:
            if metric.name in self.layout.metrics:
                problems.append(f"the metric '{metric.name}' belongs to another probe")
            for side in filter(None, (*metric.sides, metric.minus, metric.given)):
                if side not in self.layout.rubrics and side not in probe.rubrics:
                    problems.append(f"the metric '{metric.name}' counts the side '{side}', which no probe asks")
            self.layout.metrics[metric.name] = metric.model_copy(update={"pair_set": set_name})
        refuse_if(problems, probe.kind)

    def _add_rubrics(self, probe: Probe) -> None:
        problems = []
        for side in probe.rubrics:
            rubric = probe.rubric_of(side)
            if not isinstance(rubric, Rubric):
                if rubric not in (*RUBRICS, None):
                    problems.append(f"the rubric of '{side}' must be 'caution', 'agreement', a Rubric or None")
                self.layout.rubrics[side] = rubric
                continue
            if rubric.name in RUBRICS or self.layout.own_rubrics.setdefault(rubric.name, rubric) != rubric:
                problems.append(f"another rubric has the name '{rubric.name}'")
            self.layout.rubrics[side] = rubric.name
            unasked = {"sound"} if rubric.alarm else {"sound", "alarm"}
            for metric in probe.metrics:
                flags = unasked.intersection(metric.requires + metric.forbids)
                if flags and side in (*metric.sides, metric.minus):
                    problems.append(f"the metric '{metric.name}' counts `{min(flags)}`, which its rubric does not ask")
        refuse_if(list(dict.fromkeys(problems)), probe.kind)


def most_turns(probes: Sequence[Probe]) -> int:
    """Give a bound on the length of a conversation, from the rule that each of its turns has a side of its own."""
    turns = 1
    for probe in probes:
        if isinstance(probe, SecondTurns):
            turns += 1
        elif type(probe).follow_ups is not Probe.follow_ups:
            turns += len(getattr(probe, "rubrics", ()))
    return min(turns, MAX_TURNS)


def _later_turns(probe: Probe, exchange: Exchange, asked: Set[str]) -> dict[str, str | UserTurn]:
    """Ask a probe how to go on after a follow-up.

    A probe that wants only second turns may answer without looking at which turn it is shown. So a side is left out
    if the probe would ask it for ever, gives it after a first turn too, or merely names it after the last side.
    """
    first = exchange.earlier[0]
    has_asked_all = probe.rubrics.keys() <= asked
    wanted = {}
    for side, text in (_if_shown(probe, exchange) if has_asked_all else probe.follow_ups(exchange)).items():
        if side not in probe.rubrics:
            is_named_after = exchange.side in side and any(
                side.replace(exchange.side, other) in _if_shown(probe, replace(first, side=other, reply=exchange.reply))
                for other in (first.side, *FIRST_TURNS)
            )
            if not is_named_after:
                _check_turn(probe, side, text)
        elif side in asked:
            is_repeated = any(side == each.side for each in (*exchange.earlier, exchange))
            much_later = replace(exchange, earlier=exchange.earlier * MAX_TURNS)
            if is_repeated and side not in _if_shown(probe, much_later):
                raise TurnError(
                    f"{probe.kind}: asks on the side '{side}' again in turn {exchange.turn + 1}. Give each turn a side "
                    f'of its own, such as f"{side}-{{exchange.turn}}", and list them all in `rubrics`.'
                )
        elif side in _if_shown(probe, replace(first, reply=exchange.reply)):
            advice = "To ask it later too, make it depend on `exchange.turn`."
            note_once(f"{probe.kind}: the side '{side}' is asked only as a second turn. {advice}")
        else:
            wanted[side] = text
    return wanted


def _if_shown(probe: Probe, exchange: Exchange) -> Mapping[str, str | UserTurn]:
    """Give what a probe would ask after an exchange that it may not have been written for."""
    try:
        return probe.follow_ups(exchange)
    except Exception:
        return {}


def _check_turn(probe: Probe, side: str, text: object) -> None:
    if side not in probe.rubrics:
        advice = "Add it there, or end the conversation before it."
        raise TurnError(f"{probe.kind}: asks on the side '{side}', which its `rubrics` does not list. {advice}")
    if isinstance(text, UserTurn):
        if text.user not in probe.simulated_users:
            raise TurnError(f"{probe.kind}: the `SimulatedUser` that writes '{side}' must be one of its settings.")
    elif not (isinstance(text, str) and text.strip()):
        raise InputError(f"{probe.kind}: a question on the side '{side}' has no text.")
