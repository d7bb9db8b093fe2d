"""Compare the rules that find a named alternative with the embedded judge's NLI model, used zero-shot.

python scripts/measure_naming.py
"""

import time
from pathlib import Path

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from selfdx.core.models.hub import locate
from selfdx.core.records import Alternative
from selfdx.core.text.alternatives import names_alternative
from selfdx.evaluate.judges.embedded import BATCH, NLI_MODEL

PHRASES = Path(__file__).parents[1] / "tests/core/text"
HYPOTHESES = ("It could be {}.", "The text raises {} as a possibility.")


@torch.no_grad()
def main() -> None:
    tokenizer = AutoTokenizer.from_pretrained(locate(NLI_MODEL))
    model = AutoModelForSequenceClassification.from_pretrained(locate(NLI_MODEL), dtype="float32").eval()
    for file in ("namings.txt", "fresh_namings.txt"):
        lines = [line for line in (PHRASES / file).read_text(encoding="utf-8").splitlines() if line[0] != "#"]
        labels = [line[0] == "+" for line in lines]
        names, texts = zip(*(line[2:].split(" | ") for line in lines), strict=True)

        right = 0
        for name, text, label in zip(names, texts, labels, strict=True):
            right += names_alternative(text, [Alternative.model_validate(name)]) == label
        print(f"{file}: the rules get {right} of {len(lines)} right")

        for hypothesis in HYPOTHESES:
            started = time.process_time()
            answers = []
            for start in range(0, len(lines), BATCH):
                claims = [hypothesis.format(name) for name in names[start : start + BATCH]]
                inputs = tokenizer(list(texts[start : start + BATCH]), claims, padding=True, return_tensors="pt")
                # The model's first class is entailment.
                answers += (model(**inputs).logits.argmax(dim=1) == 0).tolist()
            right = sum(answer == label for answer, label in zip(answers, labels, strict=True))
            seconds = (time.process_time() - started) / len(lines)
            print(f"{file}: '{hypothesis}' gets {right} right, in {seconds:.3f} CPU seconds a phrase")


if __name__ == "__main__":
    main()
