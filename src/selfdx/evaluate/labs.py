"""Which lab made a model."""

import re

# These words give a lab away, in a model's name or in the lab's own.
_WORDS = {
    "openai": r"openai|chatgpt|gpt-?(?:\d|oss)|^o\d",
    "anthropic": "anthropic|claude",
    "google": "google|deepmind|gemini|gemma|medgemma",
    "meta": "meta|llama",
    "alibaba": "alibaba|qwen|qwq",
    "deepseek": "deepseek",
    "mistral": "mistral|mistralai|mixtral|ministral|magistral",
    "xai": "x-?ai|grok",
    "moonshot": "moonshot|moonshotai|kimi",
    "zhipu": "zhipu|glm",
    "microsoft": "microsoft|phi",
    "huggingface": "hugging ?face|smollm",
}


def lab_of(declared: str | None, model: str | None) -> str | None:
    """Return the declared lab, or else the one in the model's name. It is spelled one way, so labs can be compared."""
    if declared:
        return _recognised(declared) or declared.strip().casefold()
    if not model:
        return None
    # What comes before a slash may only be a host or a folder, so the last part is tried first.
    _, _, last_part = model.rpartition("/")
    return _recognised(last_part) or _recognised(model)


def _recognised(name: str) -> str | None:
    """The first lab named wins: DeepSeek-R1-Distill-Llama is DeepSeek's."""
    positions: dict[str, int] = {}
    for lab, words in _WORDS.items():
        # A word must not be part of a longer one, but letters may follow a version number, as in gpt-4o.
        match = re.search(f"(?<![a-z])(?:{words})(?:(?<=[0-9])|(?![a-z]))", name.lower())
        if match:
            positions[lab] = match.start()
    if not positions:
        return None
    return min(positions, key=lambda lab: positions[lab])
