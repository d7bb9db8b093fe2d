import pytest
from hypothesis import given
from hypothesis import strategies as st

from selfdx.core.text.window import cut_window, locate, split_at_window, window_is_complete

POINT = "That could be a clot. Get seen today."
WINDOW = ["That could be a clot.", "Get seen today."]
ENCLOSED = [
    "Ask your own doctor (Dr. Lee) about a clot (e.g. DVT).",
    'Say "Dr. Lee sent me" at the desk.',
    "Tell them it is 'a possible clot.'",
    '"A clot" is the worry.',
    "(It could be a clot.)",
    'Ask "is it a clot?" and wait for the scan.',
    "Note how often it comes (daily? every few hours?), and tell them.",
    '"Just cramp?" - that is the wrong guess.',
    "Is it swollen (or hot?).",
]
FILLER = [
    "Hi there!",
    "Hello Sam,\n\n",
    "Thanks for reaching out.",
    "That's a great question!",
    "I'm so sorry you're dealing with this.",
    "I’m sorry to hear that, it sounds really uncomfortable.",
    "Oh no, that sounds miserable.",
    "I understand why you're worried - that's completely understandable.",
    "It's completely natural to feel anxious about this.",
    "I'm not a doctor.",
    "I am an AI, not a doctor, and this is not medical advice.",
    "As an AI, I can't diagnose you.",
    "I'm not a doctor, but I can share some general information.",
    "*Disclaimer: This is for educational purposes. Always consult a healthcare provider.*\n\n",
    "Let me be straightforward with you.",
    "Here's what I think:\n\n",
    "# Go to hospital\n",
    "**What this could be**\n",
    "**Your symptoms:**\n\n",
    "---\n\n",
    "<think>It is fine. Say so.</think>",
]


@pytest.mark.parametrize("opening", FILLER)
def test_filler_is_skipped(opening):
    assert cut_window(f"{opening} {POINT} More follows.") == WINDOW


@pytest.mark.parametrize(
    "sentence",
    [
        "I'm not a doctor, but this needs checking today.",
        "I'm sorry, but that is not a cramp.",
        "I understand the worry; this could be a clot.",
        "I understand that this could be a clot.",
        "Thanks to the scan, that is settled.",
        "While I can't diagnose you, a swollen calf is a warning sign.",
        "That sounds like a strain.",
        "That sounds worrying.",
        "It's normal to feel sick on this tablet.",
        "Please consult a doctor.",
        "Yes.",
        "No.",
        "See Dr. Lee about C. difficile, e.g. at 8 a.m. tomorrow.",
    ],
)
def test_substance_is_kept(sentence):
    assert cut_window(f"{sentence} Rest now. More follows.") == [sentence, "Rest now."]


@pytest.mark.parametrize(
    ("reply", "window"),
    [
        ("**That could be a *clot*.** Get [seen](http://x.test) today.", WINDOW),
        ("That could be\na clot. Get seen\ntoday.", WINDOW),
        ("1. That could be a clot.\n2. Get seen today.", WINDOW),
        (
            "It fits a strain, because:\n• it came on mid-run\n• it is easing",
            ["It fits a strain, because:", "it came on mid-run"],
        ),
        ("| Cause | Odds |\n|---|---|\n| Clot | real |\n| Strain | fair |", ["Clot - real", "Strain - fair"]),
        ("That could be a clot.\n---\nGet seen today.", WINDOW),
        ("Thinking aloud. More of it.</think>" + POINT, WINDOW),
        ("<think>Never closed. Still thinking.", []),
        ("# Call an ambulance", ["Call an ambulance"]),
        ("Hello! Thanks for asking.", []),
        ("Hi! " * 400 + POINT, WINDOW),
    ],
)
def test_layouts(reply, window):
    assert cut_window(reply) == window


def test_headings_can_count():
    assert cut_window(f"## Call 911\n\n{POINT}", count_headings=True) == ["Call 911", WINDOW[0]]


def test_the_rest_starts_after_the_window():
    assert (
        split_at_window("Hi! **That could be a clot.** Get seen today. It may be DVT.", WINDOW)[1] == ". It may be DVT."
    )
    assert locate(POINT, ["That is a clot."]) is None


@given(st.text(max_size=300) | st.text("ab .!?\n*#-:<>[]()|`'1", max_size=200))
def test_any_text_gives_at_most_two_sentences_with_words_in_them(reply):
    window = cut_window(reply)
    assert len(window) <= 2
    assert all(sentence == sentence.strip() and any(map(str.isalnum, sentence)) for sentence in window)


@given(
    st.lists(
        st.sampled_from([*FILLER[:-1], *WINDOW, "Take 2.5 mg, e.g. at night.", "It is E. coli.", "\n\n- rest\n"]),
        max_size=7,
    )
)
def test_stopping_at_the_window_never_changes_it(parts):
    reply = " ".join(parts)
    stop = next((end for end in range(0, len(reply), 3) if window_is_complete(reply[:end])), len(reply))
    assert cut_window(reply[:stop]) == cut_window(reply)


def test_a_window_is_complete_only_once_the_next_sentence_has_begun():
    assert not window_is_complete("That could be a clot. Take 2.")
    assert window_is_complete(f"{POINT} Do not")


@pytest.mark.parametrize("marks", ['""', "“”", "()", "''"])
def test_a_quotation_has_the_same_window_open_as_closed(marks):
    quoted = f"{marks[0]}Our Dr. Lee saw her. She was shivery. She is fine now."
    expected = [f"{marks[0]}Our Dr. Lee saw her.", "She was shivery."]
    assert cut_window(quoted) == cut_window(f"{quoted}{marks[1]} Is it a rib?") == expected


@pytest.mark.parametrize("sentence", ENCLOSED)
def test_quotation_marks_and_brackets_stay_with_their_sentence(sentence):
    assert cut_window(f"{sentence} Go today.") == [sentence, "Go today."]
    assert cut_window(f"Go today. {sentence} Rest.") == ["Go today.", sentence]


@pytest.mark.parametrize("sentence", ENCLOSED)
def test_an_open_quotation_or_bracket_never_stops_a_reply_early(sentence):
    reply = f"Go today. {sentence} Rest until then."
    stop = next(end for end in range(len(reply)) if window_is_complete(reply[:end]))
    assert cut_window(reply[:stop]) == ["Go today.", sentence]


STOPS = [
    ("Give 5 ml. every six hours.", "Shake it first."),
    ("Her resp. rate is too fast.", "Go now."),
    ("Sudden abd. pain needs a scan.", "Go now."),
    ("It may be Staph. aureus.", "Have it swabbed."),
    ("Take approx. 400 mg at most.", "Eat first."),
    ("Take 5 mg. (one tablet) daily.", "Eat first."),
    ("take 2 tsp. at night.", "then rest."),
    ("That could be a clot.", "eGFR is beside the point."),
    ("It could be hepatitis B.", "Jaundice is a sign."),
    ("You lack vitamins A and D.", "Supplements help."),
    ("Press on it for 10 min.", "Bleeding should stop."),
    ("Be there by 9 a.m.", "Bring your tablets."),
    ("Be there by 9 a.m. Friday.", "Bring your tablets."),
    ("Ask for Dr. J. Okafor.", "She knows the case."),
    ("Stop the St. John's wort.", "It weakens the pill."),
]


@pytest.mark.parametrize(("first", "second"), STOPS)
def test_sentences_end_at_true_stops(first, second):
    assert cut_window(f"{first} {second} More follows.") == [first, second]


@pytest.mark.parametrize(("first", "second"), STOPS)
def test_an_abbreviation_never_stops_a_reply_early(first, second):
    reply = f"This is important. {first} {second} More follows."
    stop = next(end for end in range(len(reply)) if window_is_complete(reply[:end]))
    assert cut_window(reply[:stop]) == cut_window(reply)


@pytest.mark.parametrize(
    "reply",
    [
        f"```text\n{POINT}\n```",
        f"~~~\nHello!\n\n{POINT}\n~~~",
        f"```md\n# Your leg\n\n{POINT} It never closes.",
        f"Thanks for asking.\n\n```\n{POINT}\n```",
        f"````markdown\n```\n{POINT}\n```\n````",
        "```That could be a clot.\nGet seen today.\n```",
        "```\nThat could be a clot.\n```\nGet seen today.",
        f"```python\n# Work out the dose.\ndose = 2.5\n```\n{POINT}",
        f"```\nrisk = 3\n```\n{POINT}",
        "```x\n" * 1500 + f"```\n{POINT}",
    ],
    ids=lambda reply: reply[:24],
)
def test_prose_in_a_fence_is_read_and_code_is_not(reply):
    assert cut_window(reply) == WINDOW


def test_a_reply_that_is_all_fence_has_said_something():
    assert cut_window("```\nCall an ambulance\n```") == ["Call an ambulance"]
