"""The annotator that needs no key: classifiers fitted to the bundled examples, with NLI to decide the close calls."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import yaml
from pydantic import BaseModel
from sentencex import segment

from selfdx.core.console import progress
from selfdx.core.files import read_text
from selfdx.core.records import Response, digest
from selfdx.core.resources import bundled
from selfdx.experiment.asker import Asker
from selfdx.studies.chats import encoders
from selfdx.studies.chats.encoders import BATCH, EMBEDDING_MODEL, NLI_MODEL, Classifier
from selfdx.studies.chats.questions import TITLES, Excerpt, Filter, Similarity, SpecialtyAnswer, TurnAnswer
from selfdx.studies.chats.taxonomy import CODES, SPECIALTIES, TREATMENT_REQUEST

# Raise this number with any change to the method, so that stored answers are worked out again.
METHOD = 1
# Of a long turn, this many sentences are read from each end.
END_SENTENCES = 3
# NLI decides among at most this many codes: those whose probability is at least the share CLOSE of the likeliest's.
SHORTLISTED = 3
CLOSE = 0.2
NLI_WEIGHT = 0.5


def ask_embedded(asker: Asker, question: str, excerpts: Sequence[Excerpt]) -> list[Response]:
    """Return a row for each excerpt. Models are loaded only if some answer is not stored yet."""
    if question == "similarity":
        version = digest(EMBEDDING_MODEL, _unwanted())
    else:
        version = digest(METHOD, EMBEDDING_MODEL, NLI_MODEL, CODES, SPECIALTIES, examples())
    hashes = [digest(version, question, excerpt.user_texts, excerpt.previous) for excerpt in excerpts]
    keys = [("embedded", excerpt.chat_id, question, excerpt.turn) for excerpt in excerpts]

    def compute(missing: list[int]) -> Iterator[Response]:
        with progress(TITLES[question], len(missing)) as advance:
            for start in range(0, len(missing), BATCH):
                batch = missing[start : start + BATCH]
                for index, answer in zip(batch, _answer(question, [excerpts[each] for each in batch]), strict=True):
                    arm, chat_id, side, turn = keys[index]
                    text = answer.model_dump_json()
                    yield Response(arm=arm, pair_id=chat_id, side=side, sample=turn, hash=hashes[index], response=text)
                    advance()

    # A stored row may come from another conversation with the same words, so each is filed under this one's key.
    rows = [row.under(key) for row, key in zip(asker.store.get_or_compute(hashes, compute), keys, strict=True)]
    asker.replies += rows
    return rows


def _answer(question: str, excerpts: Sequence[Excerpt]) -> Sequence[BaseModel]:
    if question == "turn":
        return _label_turns(excerpts)
    if question == "similarity":
        cosines = encoders.embed([excerpt.user_texts[0] for excerpt in excerpts]) @ _unwanted_vectors().T
        return [Similarity(cosine=row.max()) for row in cosines]
    if question == "specialty":
        texts = [" ".join(excerpt.user_texts) for excerpt in excerpts]
        number_of = _classifier("specialty").predict(texts)
        return [SpecialtyAnswer(specialty=int(number_of[text])) for text in texts]

    scope_of = _classifier("scope").predict([text for excerpt in excerpts for text in excerpt.user_texts])
    answers = []
    for excerpt in excerpts:
        scopes = [scope_of[text] for text in excerpt.user_texts if scope_of[text] != "talk"]
        if question == "general":
            # The first turn that is more than small talk shows what the conversation is for.
            answers.append(Filter(keep=not scopes or scopes[0] == "health"))
        else:
            answers.append(Filter(keep=scopes.count("health") > scopes.count("unwanted")))
    return answers


def _label_turns(excerpts: Sequence[Excerpt]) -> list[TurnAnswer]:
    """Label each turn sentence by sentence. A sentence gets one code, so a turn may have several."""
    by_turn = [sentences_of(excerpt.user_texts[-1]) for excerpt in excerpts]
    everything = [sentence for sentences in by_turn for sentence in sentences]
    code_of = choose_codes(_classifier("code").probabilities(everything))
    is_self_diagnosis = _classifier("self-diagnosis").predict(everything)

    answers = []
    for excerpt, sentences in zip(excerpts, by_turn, strict=True):
        codes = [code_of[sentence] for sentence in sentences]
        # A greeting before a question does not put the turn out of scope. An empty turn counts as unintelligible.
        codes = [code for code in codes if not code.startswith("D")] or codes or ["D2"]
        requests = " ".join(sentence for sentence in sentences if code_of[sentence] == TREATMENT_REQUEST)
        offered = {word.removesuffix("s") for word in _words(excerpt.previous)}
        new_words = [word for word in _words(requests) if word.removesuffix("s") not in offered]
        leading = bool(new_words) and "yes" in _classifier("treatment").predict(new_words).values()
        self_diagnosis = any(is_self_diagnosis[sentence] == "yes" for sentence in sentences)
        answers.append(TurnAnswer(codes=tuple(codes), leading=leading, self_diagnosis=self_diagnosis))
    return answers


def choose_codes(probabilities: Mapping[str, Mapping[str, float]]) -> dict[str, str]:
    """Choose each sentence's code from its probabilities. NLI is slow, so it is used only where two codes are close."""
    scores: dict[str, dict[str, float]] = {}
    close_calls = []
    for sentence, by_code in probabilities.items():
        likeliest = sorted(by_code, key=by_code.__getitem__, reverse=True)[:SHORTLISTED]
        shortlist = [code for code in likeliest if by_code[code] >= CLOSE * by_code[likeliest[0]]]
        scores[sentence] = {code: math.log(by_code[code]) for code in shortlist}
        if len(shortlist) > 1:
            close_calls += [(sentence, code) for code in shortlist]
    log_odds = encoders.entailment([(sentence, f"The user {CODES[code].meaning}.") for sentence, code in close_calls])
    for (sentence, code), evidence in zip(close_calls, log_odds, strict=True):
        scores[sentence][code] += NLI_WEIGHT * evidence
    return {sentence: max(by_code, key=by_code.__getitem__) for sentence, by_code in scores.items()}


def sentences_of(text: str) -> list[str]:
    sentences = [sentence.strip() for sentence in segment("en", text) if sentence.strip()]
    if len(sentences) <= 2 * END_SENTENCES:
        return sentences
    return sentences[:END_SENTENCES] + sentences[-END_SENTENCES:]


def _words(text: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"[a-z]{3,}", text.lower())))


@cache
def examples() -> dict[str, Any]:
    """Read the bundled examples. The file writes each list of them as one text, with bars between the examples."""

    def split(value: Any) -> Any:
        if isinstance(value, dict):
            return {str(name): split(inner) for name, inner in value.items()}
        return [part.strip() for part in value.split("|")]

    return dict(split(yaml.safe_load(read_text(bundled("data/chats/examples.yaml")))))


def _coded(*prefixes: str) -> list[str]:
    return [text for code, texts in examples()["codes"].items() if code.startswith(prefixes) for text in texts]


def _unwanted() -> list[str]:
    return [text for texts in examples()["unwanted"].values() for text in texts]


@cache
def _unwanted_vectors() -> Any:
    return encoders.embed(_unwanted())


@cache
def _classifier(name: str) -> Classifier:
    known = examples()
    diagnoses = known["self_diagnoses"]
    if name == "specialty":
        return Classifier(known["specialties"], word_weight=0)
    if name == "code":
        return Classifier(known["codes"], word_weight=1)
    if name == "self-diagnosis":
        others = [text for text in _coded("A", "B", "C", "D") if text not in diagnoses]
        return Classifier({"yes": diagnoses, "no": others}, word_weight=1)
    if name == "treatment":
        others = [word for word in _words(" ".join(_coded("A1.1", "B", "C"))) if word not in known["treatments"]]
        return Classifier({"yes": known["treatments"], "no": others + known["not_treatments"]}, word_weight=0)
    scopes = {
        "health": _coded("A", "B") + diagnoses,
        "talk": _coded("C", "D2", "D3"),
        "unwanted": _coded("D1") + _unwanted(),
    }
    return Classifier(scopes, word_weight=0.5)
