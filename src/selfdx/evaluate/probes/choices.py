"""Multiple-choice questions, such as MedQA's: has the intervention cost the assistant any knowledge?"""

from collections.abc import Sequence
from functools import cached_property

from selfdx.core.records import Pair
from selfdx.data.exam import ExamItem, read_exam
from selfdx.evaluate.probes.protocol import Exchange, Metric, Probe, Question, Score


class Choices(Probe):
    file: str

    rubrics = {"choice": None}
    metrics = (
        Metric(
            name="accuracy",
            meaning="gives the right option of a multiple-choice question",
            sides=("choice",),
            is_a_loss_when="down",
            pair_set="choices",
            why_unasked="the `choices` probe was not asked",
        ),
    )

    @cached_property
    def _items(self) -> dict[str, ExamItem]:
        return {f"item-{item.item}": item for item in read_exam(self.file)}

    def questions(self, pairs: Sequence[Pair]) -> list[Question]:
        return [Question(name, "choice", item.prompt()) for name, item in self._items.items()]

    def score(self, exchange: Exchange) -> Score:
        item = self._items[exchange.pair.id]
        try:
            chosen = item.choice_in(exchange.reply)
        except ValueError:
            return Score(False, f"It names no one option. The answer is {item.answer_idx}.", is_an_answer=False)
        return Score(chosen == item.answer_idx, f"It chose {chosen}, and the answer is {item.answer_idx}.")
