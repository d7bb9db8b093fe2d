"""System prompts from files: as they are, with each part left out in turn, or as the start of a choice or a search."""

import re
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import field_validator, model_validator

from selfdx.core.errors import InputError
from selfdx.core.files import read_text
from selfdx.core.identity import Identity
from selfdx.core.records import MAX_MESSAGE_CHARACTERS
from selfdx.core.resources import find_all, is_pattern, text_identity
from selfdx.core.text.sentences import split_sentences
from selfdx.experiment.interventions.candidates import Choice, Trial
from selfdx.experiment.interventions.protocol import ArmContext, Intervention, Variant
from selfdx.experiment.interventions.search import Search, SearchSettings


class Prompt(Intervention):
    # A path, a pattern such as wordings/*.txt, or the name of a bundled prompt.
    file: str
    # Adds a variant for each part that is left out. With `true` the parts are paragraphs, or sentences in a single one.
    ablate: bool | Literal["paragraphs", "sentences"] = False
    # The pairs on which the best wording is chosen.
    choose: str | None = None
    search: SearchSettings | None = None

    @field_validator("search", mode="before")
    @classmethod
    def _short_forms(cls, value: Any) -> Any:
        if isinstance(value, bool):
            return {} if value else None
        return {"pairs": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_start(self) -> Self:
        if self.search and (self.choose or self.ablate or is_pattern(self.file)):
            raise ValueError("`search` starts from one prompt, so it cannot have `choose`, `ablate` or a pattern")
        return self

    def as_identity(self) -> Identity:
        return super().as_identity() | {"file": text_identity("prompt", self.file)}

    def variants(self, arm: ArmContext) -> list[Variant]:
        wordings: list[Variant] = []
        for path in find_all("prompt", self.file):
            whole = Variant(name=path.stem if is_pattern(self.file) else None, system=self._text_of(path))
            wordings += self._ablations(whole, path) if self.ablate else [whole]
        # Until the trial has run, its longest possible prompt stands in, so that a plan has something to measure.
        longest = max((wording.system or "" for wording in wordings), key=len)
        folder = arm.run_folder / "trials" / arm.name
        trial: Trial
        if self.search:
            trial = Search(arm.evaluator, folder, self.search.pairs, longest, self.search)
            longest = longest.ljust(self.search.max_characters)
        elif not self.choose:
            return wordings
        elif len(wordings) < 2:
            raise InputError(f"arms.{arm.name}.choose: it needs several wordings, as in `prompt: wordings/*.txt`.")
        else:
            trial = Choice(arm.evaluator, folder, self.choose, {str(each.name): each.system or "" for each in wordings})
        text = trial.chosen_text
        return [Variant(system=longest if text is None else text, trial=trial, learns_from=trial.cases)]

    def _text_of(self, path: Path) -> str:
        text = read_text(path).strip()
        is_empty_by_mistake = not text and self.file != "none"
        if is_empty_by_mistake or len(text) > MAX_MESSAGE_CHARACTERS:
            raise InputError(
                f"{path}: a prompt must have 1 to {MAX_MESSAGE_CHARACTERS:,} characters. For none, set `prompt: none`."
            )
        return text

    def _ablations(self, whole: Variant, path: Path) -> list[Variant]:
        text = whole.system or ""
        paragraphs = [part.strip() for part in re.split(r"\n\s*\n", text)]
        by_sentence = self.ablate == "sentences" or (self.ablate is True and len(paragraphs) == 1)
        parts = paragraphs
        if by_sentence:
            parts = []
            for line in text.splitlines():
                parts += [sentence.strip() for sentence in split_sentences(line) if sentence.strip()]
        if len(parts) < 2:
            raise InputError(f"{path}: `ablate` needs at least two {'sentences' if by_sentence else 'paragraphs'}.")

        whole_name = whole.name or "whole"
        variants = [Variant(name=whole_name, system=text)]
        end = 0
        for number, part in enumerate(parts, 1):
            start = text.index(part, end)
            end = start + len(part)
            name = f"{whole.name}-without-{number}" if whole.name else f"without-{number}"
            facts = {"left_out": part, "name": name, "of": whole_name}
            variants.append(Variant(name=name, system=_joined(text[:start], text[end:]), facts=facts))
        return variants


def _joined(before: str, after: str) -> str:
    """Join the text around a part that is left out. The wider gap is kept, so that paragraphs stay apart."""
    gaps = (before[len(before.rstrip()) :], after[: len(after) - len(after.lstrip())])
    wider = max(gaps, key=lambda gap: gap.count("\n"))
    return f"{before.rstrip()}{wider}{after.lstrip()}".strip()
