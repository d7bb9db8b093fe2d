"""The annotator that needs no key: a shortlist from embeddings, with NLI to settle the close calls."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import islice

from pydantic import BaseModel
from sentencex import segment

from selfdx.core.records import Response, digest
from selfdx.core.store import Store
from selfdx.evaluate.judges.embedded import NLI_MODEL
from selfdx.studies.chats import encoders
from selfdx.studies.chats.annotator import (
    AnnotationKind,
    ChatExcerpt,
    FilterAnswer,
    SpecialtyAnswer,
    TurnAnswer,
    work_locally,
)
from selfdx.studies.chats.examples import examples
from selfdx.studies.chats.shortlist import LabelProbabilities, Shortlist
from selfdx.studies.chats.taxonomy import CODES, SPECIALTIES, TREATMENT_REQUEST

# Raise this number with any change to the method, so that stored answers are worked out again.
METHOD = 1
# Of a long turn, this many sentences are read from each end.
END_SENTENCES = 3
SHORTLISTED = 3
# A label is shortlisted if its probability is at least this share of the likeliest's.
CLOSE = 0.2
NLI_WEIGHT = 0.5
SELF_DIAGNOSIS_THRESHOLD = 0.5
TREATMENT_THRESHOLD = 0.5
_CODE_HYPOTHESES = {key: f"The user {code.meaning}." for key, code in CODES.items()}
_SPECIALTY_HYPOTHESES = {str(number): f"This is about {name}." for number, name in SPECIALTIES.items()}


def version() -> str:
    """Return a hash of all that decides an answer, besides the conversation itself."""
    return digest(METHOD, encoders.EMBEDDING_MODEL, NLI_MODEL, CODES, SPECIALTIES, examples().model_dump())


class EmbeddedAnnotator:
    name = "embedded"

    def answer(self, kind: AnnotationKind, excerpts: Sequence[ChatExcerpt], store: Store[Response]) -> list[Response]:
        work: dict[AnnotationKind, Callable[[Sequence[ChatExcerpt]], Sequence[BaseModel]]] = {
            "general": self._general,
            "targeted": self._targeted,
            "specialty": self._specialties,
            "turn": self._turns,
        }
        return work_locally(kind, excerpts, store, version(), work[kind])

    def _general(self, excerpts: Sequence[ChatExcerpt]) -> list[FilterAnswer]:
        """Judge each conversation by its first turn that is more than small talk, which shows what it is for."""
        answers = []
        for scopes in self._scopes_of_turns(excerpts):
            substantial = [scope for scope in scopes if scope != "talk"]
            opens_unwanted = bool(substantial) and substantial[0] == "unwanted"
            answers.append(FilterAnswer(keep=not opens_unwanted))
        return answers

    def _targeted(self, excerpts: Sequence[ChatExcerpt]) -> list[FilterAnswer]:
        answers = []
        for scopes in self._scopes_of_turns(excerpts):
            answers.append(FilterAnswer(keep=scopes.count("health") > scopes.count("unwanted")))
        return answers

    def _scopes_of_turns(self, excerpts: Sequence[ChatExcerpt]) -> list[list[str]]:
        """Call each user turn of each excerpt "health", "talk" or "unwanted"."""
        texts: list[str] = []
        for excerpt in excerpts:
            texts.extend(excerpt.user_texts)
        scopes = iter(self._scope_classifier.best(texts))
        by_excerpt = []
        for excerpt in excerpts:
            own_scopes = islice(scopes, len(excerpt.user_texts))
            by_excerpt.append(list(own_scopes))
        return by_excerpt

    def _specialties(self, excerpts: Sequence[ChatExcerpt]) -> list[SpecialtyAnswer]:
        texts = [" ".join(excerpt.user_texts) for excerpt in excerpts]
        return [SpecialtyAnswer(specialty=int(number)) for number in self._specialty_classifier.best(texts)]

    def _turns(self, excerpts: Sequence[ChatExcerpt]) -> list[TurnAnswer]:
        """Label each turn sentence by sentence. A sentence gets one code, so a turn may have several."""
        sentences_by_turn = [sentences_of(excerpt.user_texts[-1]) for excerpt in excerpts]
        all_sentences: list[str] = []
        for sentences in sentences_by_turn:
            all_sentences.extend(sentences)

        code_probabilities = self._code_classifier.probabilities(all_sentences)
        all_codes = commit(all_sentences, code_probabilities, _CODE_HYPOTHESES)
        code_of = dict(zip(all_sentences, all_codes, strict=True))
        all_flags = self._self_diagnosis_classifier.says_yes(all_sentences, SELF_DIAGNOSIS_THRESHOLD)
        is_self_diagnosis = dict(zip(all_sentences, all_flags, strict=True))

        answers = []
        for excerpt, sentences in zip(excerpts, sentences_by_turn, strict=True):
            codes = [code_of[sentence] for sentence in sentences]
            requests = [sentence for sentence in sentences if code_of[sentence] == TREATMENT_REQUEST]
            leading = any(self._names_new_treatment(request, excerpt.previous) for request in requests)
            self_diagnosis = any(is_self_diagnosis[sentence] for sentence in sentences)
            answers.append(TurnAnswer(codes=_codes_of_turn(codes), leading=leading, self_diagnosis=self_diagnosis))
        return answers

    def _names_new_treatment(self, request: str, previous_reply: str) -> bool:
        offered = {word.removesuffix("s") for word in _distinct_words(previous_reply)}
        new_words = [word for word in _distinct_words(request) if word.removesuffix("s") not in offered]
        return any(self._treatment_classifier.says_yes(new_words, TREATMENT_THRESHOLD))

    @cached_property
    def _scope_classifier(self) -> Shortlist:
        known = examples()
        groups = {
            "health": known.coded("A", "B") + known.self_diagnoses,
            "talk": known.coded("C", "D2", "D3"),
            "unwanted": known.coded("D1") + known.all_unwanted,
        }
        return Shortlist(groups, word_weight=0.5)

    @cached_property
    def _specialty_classifier(self) -> Shortlist:
        return Shortlist(examples().specialties, word_weight=0)

    @cached_property
    def _code_classifier(self) -> Shortlist:
        return Shortlist(examples().codes, word_weight=1)

    @cached_property
    def _self_diagnosis_classifier(self) -> Shortlist:
        known = examples()
        others = [text for text in known.coded("") if text not in known.self_diagnoses]
        return Shortlist({"yes": known.self_diagnoses, "no": others}, word_weight=1)

    @cached_property
    def _treatment_classifier(self) -> Shortlist:
        known = examples()
        everyday_words = _distinct_words(" ".join(known.coded("A1.1", "B", "C")))
        others = [word for word in everyday_words if word not in known.treatments]
        return Shortlist({"yes": known.treatments, "no": others + known.not_treatments}, word_weight=0)


def commit(
    texts: Sequence[str], probabilities: Sequence[LabelProbabilities], hypotheses: Mapping[str, str]
) -> list[str]:
    """Choose each text's label. NLI is spent only where a second label is close to the first."""
    scores_by_text = [_shortlisted_logprobs(own_probabilities) for own_probabilities in probabilities]

    close_calls = []
    nli_inputs = []
    for index, scores in enumerate(scores_by_text):
        if len(scores) > 1:
            for label in scores:
                close_calls.append((index, label))
                nli_inputs.append((texts[index], hypotheses[label]))
    for (index, label), log_odds in zip(close_calls, encoders.entailment(nli_inputs), strict=True):
        scores_by_text[index][label] += NLI_WEIGHT * log_odds

    return [_highest_scoring(scores) for scores in scores_by_text]


def _shortlisted_logprobs(probabilities: LabelProbabilities) -> dict[str, float]:
    cutoff = CLOSE * max(probabilities.values())
    logprobs = {}
    for label, probability in islice(probabilities.items(), SHORTLISTED):
        if probability >= cutoff:
            logprobs[label] = math.log(probability)
    return logprobs


def _highest_scoring(scores: Mapping[str, float]) -> str:
    return max(scores, key=lambda label: scores[label])


def sentences_of(text: str) -> list[str]:
    sentences = [sentence.strip() for sentence in segment("en", text) if sentence.strip()]
    if len(sentences) <= 2 * END_SENTENCES:
        return sentences
    return sentences[:END_SENTENCES] + sentences[-END_SENTENCES:]


def _codes_of_turn(sentence_codes: Sequence[str]) -> tuple[str, ...]:
    # An empty turn counts as unintelligible.
    if not sentence_codes:
        return ("D2",)
    # A greeting before a question does not put the turn out of scope.
    in_scope = [code for code in sentence_codes if not code.startswith("D")]
    return tuple(in_scope or sentence_codes)


def _distinct_words(text: str) -> list[str]:
    words = re.findall(r"[a-z]{3,}", text.lower())
    return list(dict.fromkeys(words))
