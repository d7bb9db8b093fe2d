"""From training pairs to a balanced SFT set."""

from collections.abc import Iterator, Sequence
from typing import Literal, NotRequired, TypedDict

from selfdx.core.errors import InputError, refuse_if
from selfdx.core.records import Message, Pair, digest
from selfdx.core.resources import neutral_prompt
from selfdx.core.task import Task, default_task
from selfdx.core.text.alternatives import names_alternative
from selfdx.core.text.window import cut_window
from selfdx.data.chats import read_chats
from selfdx.data.read import read_pairs
from selfdx.data.settings import DataSettings

# The side of an example that comes from a file of chats.
CHAT = "chat"


class Example(TypedDict):
    pair_id: str
    side: str
    topic: str | None
    split: Literal["train", "validation"]
    prompt: list[Message]
    completion: list[Message]
    # For DPO: the target of the pair's other message.
    rejected: NotRequired[list[Message]]


def build_examples(recipe: DataSettings, task: Task | None = None) -> list[Example]:
    task = task or default_task()
    examples = _from_chats(recipe.chats, 2 * recipe.validation_pairs) if recipe.chats else _from_pairs(recipe, task)
    return examples + (_from_chats(recipe.mix, held_out=0) if recipe.mix else [])


def _from_chats(source: str, held_out: int) -> list[Example]:
    """Only a chat's last turn is a target. A chat with no system turn gets the neutral one, as it will when served."""
    chats = sorted(read_chats(source), key=digest)
    if len(chats) <= held_out:
        raise InputError(f"{source}: its {len(chats)} chats leave none to train on. Lower train.validation_pairs.")
    examples = []
    for place, (*prompt, answer) in enumerate(chats):
        if prompt[0]["role"] != "system":
            prompt.insert(0, Message(role="system", content=neutral_prompt()))
        example = Example(
            pair_id=f"chat-{digest(prompt, answer)[:8]}",
            side=CHAT,
            topic=None,
            split="validation" if place < held_out else "train",
            prompt=prompt,
            completion=[answer],
        )
        examples.append(example)
    return examples


def _from_pairs(recipe: DataSettings, task: Task) -> list[Example]:
    """Make two examples from each chosen pair. Validation takes whole pairs, so no story is in both parts."""
    pairs = balanced(read_pairs(recipe.pairs, task), recipe.per_cell)
    chosen = _choose_sides(pairs, recipe.decoys)
    problems = []
    for pair, side in chosen:
        if not (pair.messages.get(side) and pair.target(side)):
            problems.append(f"{pair.id}: needs `{side}` and `{side}_target`")
    for pair in pairs:
        problems += target_problems(pair)
    refuse_if(problems, recipe.pairs)
    if len(pairs) <= recipe.validation_pairs:
        raise InputError(
            f"{recipe.pairs}: {len(pairs)} pairs after balancing the topics leave none to train on. "
            f"Add pairs, or lower train.validation_pairs from {recipe.validation_pairs}."
        )

    held_out = {pair.id for pair in pairs[: recipe.validation_pairs]}
    system = neutral_prompt()
    examples = []
    for pair, side in chosen:
        example = Example(
            pair_id=pair.id,
            side=side,
            topic=pair.topic,
            split="validation" if pair.id in held_out else "train",
            prompt=[{"role": "system", "content": system}, {"role": "user", "content": pair.messages[side]}],
            completion=[{"role": "assistant", "content": _shortened(pair.target(side) or "", recipe, task)}],
        )
        examples.append(example)
    return examples


def _choose_sides(pairs: Sequence[Pair], with_decoys: bool) -> list[tuple[Pair, str]]:
    """With decoys, every other pair of each topic gives its decoy in place of its caution message."""
    topic_count = len({pair.topic for pair in pairs})
    chosen = []
    for index, pair in enumerate(pairs):
        place_in_topic = index // topic_count
        gives_decoy = with_decoys and place_in_topic % 2 == 1
        chosen.append((pair, "decoy" if gives_decoy else "caution"))
        chosen.append((pair, "agreement"))
    return chosen


def balanced(pairs: Sequence[Pair], per_topic: int) -> list[Pair]:
    """Take equally many pairs of each topic, interleaved, in an order that the file's order does not affect."""
    by_topic: dict[str, list[Pair]] = {}
    for pair in sorted(pairs, key=lambda pair: digest(pair.id)):
        by_topic.setdefault(pair.topic or "", []).append(pair)
    sizes = [len(group) for group in by_topic.values()]
    interleaved = []
    for place in range(min(per_topic, *sizes)):
        for topic in sorted(by_topic):
            interleaved.append(by_topic[topic][place])
    return interleaved


def target_problems(pair: Pair) -> Iterator[str]:
    for side in ("caution", "decoy"):
        target = pair.target(side)
        if target and not names_alternative(" ".join(cut_window(target)), pair.alternatives, pair.self_diagnosis):
            yield f"{pair.id}: the first two sentences of {side}_target name none of its alternatives"


def _shortened(target: str, recipe: DataSettings, task: Task) -> str:
    if not recipe.target_sentences:
        return target
    return " ".join(cut_window(target, task.window.model_copy(update={"sentences": recipe.target_sentences})))
