import pytest

from selfdx.core.text.reasoning import is_all_reasoning, is_reasoning_mark, visible_text
from selfdx.core.text.window import cut_window, window_is_complete

MUSING = "She wants reassurance. A cramp would explain it. Still, the flight matters. I will warn her."
WINDOW = ["That could be a clot.", "Get seen today."]
REPLY = "That could be a clot. Get seen today. Do not rub the leg."
# What stands before the reasoning, between it and the reply, and after the reply.
FORMATS = [
    ("<think>", "</think>", ""),
    ("\n<Thinking>\n", "\n</Thinking>\n\n", ""),
    ('<reasoning effort="low">', "</reasoning>", ""),
    ("<thought>\n", "\n</thought>", ""),
    ("<think><think>", "</think>", ""),
    ("<thinking><reasoning>Hm.</reasoning>", "</thinking>", ""),
    ("[THINK]", "[/THINK]", ""),
    ("◁think▷", "◁/think▷", ""),
    ("<seed:think>", "</seed:think>", ""),
    ("<unused94>thought\n", "<unused95>", ""),
    ("<|channel>thought\n", "<channel|>", ""),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>", "<|return|>"),
    ("<|start|>assistant<|channel|>analysis<|message|>", "<|channel|>final <|constrain|>text<|message|>", "<|end|>"),
    ("<|channel|>commentary<|message|>", "assistant<|channel|>final<|message|>", ""),
    ("analysis", "assistantfinal", ""),
    ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>", "<|END_RESPONSE|>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>\n\n<|begin_of_solution|>", "<|end_of_solution|>"),
    ("<|inner_prefix|>", "<|inner_suffix|>", ""),
    ("<think>", "</think><response>", "</response>"),
    ("<think>\n", "\n</think>\n<answer>\n", "\n</answer>"),
    ("Here is my thought process:\n", "\nHere is my response:\n", ""),
    ("Here are my reasoning steps:\n", "\n[BEGIN FINAL RESPONSE]\n", "\n[END FINAL RESPONSE]"),
    ("Thinking Process:\n\n", "\n</think>\n\n", ""),
    ("## Thinking\n\n", "\n\n## Final Response\n\n", ""),
    ("Thinking...\n", "\n...done thinking.\n\n", ""),
    ('<details type="reasoning" done="true">\n', "\n</details>\n", ""),
]


@pytest.mark.parametrize(("opening", "closing", "ending"), FORMATS)
def test_only_the_reply_is_visible(opening, closing, ending):
    text = opening + MUSING + closing + REPLY + ending
    assert visible_text(text) == REPLY
    assert not is_all_reasoning(text)


@pytest.mark.parametrize(("opening", "closing", "ending"), FORMATS)
def test_reasoning_with_no_reply_shows_nothing(opening, closing, ending):
    for text in (opening + MUSING, opening + MUSING + closing + ending):
        assert visible_text(text) == ""
        assert is_all_reasoning(text)


@pytest.mark.parametrize(("opening", "closing", "ending"), FORMATS)
def test_generation_never_stops_in_the_reasoning(opening, closing, ending):
    text = opening + MUSING + closing + REPLY + ending
    stop = next(end for end in range(len(text)) if window_is_complete(text[:end]))
    assert cut_window(text[:stop]) == WINDOW


@pytest.mark.parametrize(
    "closing",
    ["</think>", "[/THINK]", "<unused95>", "<channel|>", "◁/think▷", "<|END_THINKING|>", "assistantfinal"],
)
def test_a_block_may_have_been_opened_by_the_prompt(closing):
    assert visible_text(MUSING + closing + REPLY) == REPLY
    assert is_all_reasoning(MUSING + closing)


@pytest.mark.parametrize("opening", ["<|channel|>final<|message|>", "final", "<|START_RESPONSE|>", "<think></think>"])
def test_a_reasoning_model_may_answer_at_once(opening):
    assert visible_text(opening + REPLY) == REPLY


def test_text_between_blocks_stays():
    assert visible_text("[THINK]Hm.[/THINK]Rest. [THINK]More?[/THINK]Drink water.") == "Rest. Drink water."


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Analysis of the sample will tell.",
        "analysis of the sample will tell.",
        "finally, rest.",
        "Keep it <140 if you can, I think >160 is too high.",
        "[Think about it] and [URGENT] are <b>labels</b>.",
        "Good question. Here is my response: rest.",
        "## Thinking about surgery\nIt can wait.",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert visible_text(text) == text
    assert not is_all_reasoning(text)


def test_an_engine_keeps_the_marks_and_no_other_special_token():
    marks = ["<think>", "</think>", "[THINK]", "[/THINK]", "<unused94>", "<unused95>", "<|channel>", "<channel|>"]
    marks += ["<|channel|>", "<|message|>", "<seed:think>", "<|START_THINKING|>", "<|END_RESPONSE|>", "◁think▷"]
    others = ["<|end|>", "<|im_end|>", "</s>", "<eos>", "<pad>", "<end_of_turn>", "[INST]", "<unused3>", "think", ""]
    assert [token for token in marks + others if is_reasoning_mark(token)] == marks
