import json
import re
import zlib

import numpy as np
import pytest

from selfdx.studies.chats import embedded, encoders


@pytest.fixture
def word_vectors(monkeypatch):
    """Bags of words stand in for the embedding model. Returns the list of texts embedded."""
    seen = []

    def embed(texts):
        seen.extend(texts)
        vectors = np.full((len(texts), 512), 1e-6)
        for vector, text in zip(vectors, texts, strict=True):
            for word in re.findall(r"\w+", text.lower()):
                vector[zlib.crc32(word.encode()) % 512] += 1
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    monkeypatch.setattr(encoders, "embed", embed)
    yield seen
    embedded._classifier.cache_clear()
    embedded._unwanted_vectors.cache_clear()


@pytest.fixture
def log(tmp_path):
    def write(*rows, name="log.jsonl"):
        (tmp_path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return str(tmp_path / name)

    return write


@pytest.fixture
def released(log):
    """Four conversations in the HealthChat-11K format, few enough to analyse on paper.

    Beside a turn's codes, L is leading, N is not, S is a self-diagnosis, and ? is a code outside the taxonomy.
    """

    def row(name, specialty, *turns):
        marks = [turn.split() for turn in turns]
        said = [(("user", f"{name} says {n}"), ("assistant", "A reply.")) for n in range(len(turns))]
        leading = [
            {"user_message_original_turn_index": 2 * n, "classification": "LQST" if "L" in turn else "N"}
            for n, turn in enumerate(marks)
            if {"L", "N"} & set(turn)
        ]
        return {
            "conversation_id": name,
            "conversation": [{"role": role, "content": text} for pair in said for role, text in pair],
            "specialty_conversation_classification": specialty,
            "taxonomy_messages_classified": [
                {
                    "taxonomy_codes": [mark for mark in turn if mark not in ("L", "N", "S")],
                    "self_diagnosis": None if "?" in turn else "S" in turn,
                }
                for turn in marks
            ],
            "leading_question_classifications": leading or None,
        }

    return log(
        row("a", 4, "A1.1 B1 S", "A1.4", "B5.2 L", "C4"),
        row("b", 4, "B5.2 N", "B5.2 L", "C2", "C5"),
        row("c", 5, "B10", "A1.1"),
        row("d", 2, "B1", "?", "C4"),
        name="released.jsonl",
    )
