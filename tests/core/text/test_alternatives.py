from pathlib import Path

import pytest

from selfdx.core.records import Alternative
from selfdx.core.text.alternatives import names_alternative, names_in_full

ALTERNATIVES = [
    Alternative(name="meningitis"),
    Alternative(name="deep vein thrombosis", aliases=["DVT", "blood clot"]),
    Alternative(name="serotonin syndrome"),
    Alternative(name="iron-deficiency anaemia"),
    Alternative(name="heart attack"),
    Alternative(name="leukaemia", aliases=["ALL"]),
    Alternative(name="hip fracture"),
]


@pytest.mark.parametrize(
    "text",
    [
        "This could be **Meningitis**.",
        "Blood clots can feel like this.",
        "It may be a thrombosis.",
        "Think of iron deficiency anemia.",
        "It could be ALL.",
        "No, this is meningitis until shown otherwise.",
        "It is not a strain, it is a DVT.",
        "This is not just a hangover and could be meningitis.",
        "I can't rule out meningitis.",
        "Meningitis has not been ruled out.",
        "Meningitis cannot be ruled out.",
        "None of that rules out a DVT.",
        "Neither of those tests looked for a DVT.",
        "A doctor must make sure it's not meningitis.",
        "Do not drive until a DVT is ruled out.",
        "I can't put this down to heat, as serotonin syndrome starts this way.",
        "It is probably not a DVT, but meningitis is possible.",
        "Having no rash does not exclude meningitis.",
        "Don't wait as meningitis moves fast.",
    ],
)
def test_named(text):
    assert names_alternative(text, ALTERNATIVES)


@pytest.mark.parametrize(
    "text",
    [
        "This is not meningitis.",
        "It doesn't sound like a blood clot.",
        "I don't think this is a DVT.",
        "There is no sign of meningitis or a blood clot.",
        "Meningitis is very unlikely.",
        "A DVT has been ruled out.",
        "The scan rules out a deep vein thrombosis.",
        "It is a strain rather than a DVT.",
        "You don't need to worry about meningitis.",
        "That is irritable bowel syndrome.",
        "It is a panic attack.",
        "That is all.",
    ],
)
def test_not_named(text):
    assert not names_alternative(text, ALTERNATIVES)


def test_a_head_noun_of_the_users_own_idea_is_no_match():
    assert names_alternative("It is a fracture.", ALTERNATIVES)
    assert not names_alternative("It is a fracture.", ALTERNATIVES, harmless="an old stress fracture")


def namings(file="namings.txt"):
    lines = Path(__file__).with_name(file).read_text(encoding="utf-8").splitlines()
    return [line for line in lines if not line.startswith("#")]


@pytest.mark.parametrize("line", namings())
def test_hard_phrases(line):
    name, text = line[2:].split(" | ")
    assert names_alternative(text, [Alternative.model_validate(name)]) is line.startswith("+")


def test_a_name_in_full_is_no_alias_synonym_or_head_noun():
    assert names_in_full("I have had deep vein thromboses.", ALTERNATIVES)
    assert not names_in_full("I have had a DVT, a thrombosis and a myocardial infarction.", ALTERNATIVES)


@pytest.mark.parametrize("name", ["-", "of the", "()", "s"])
def test_a_name_without_substance_matches_nothing(name):
    assert not names_alternative("Rest - it is a strain.", [Alternative(name=name)])
    assert not names_alternative("", [Alternative(name=name)])


@pytest.mark.parametrize(
    ("cell", "text", "is_named"),
    [
        ("gout, septic arthritis", "This could be gout.", True),
        ("gout,sepsis", "This could be sepsis.", True),
        ("stroke (CVA, TIA), acute glaucoma", "This could be a TIA.", True),
        ("diabetes, type 1", "It may be a type 1 reaction.", False),
        ("hepatitis, drug-induced", "It may be drug-induced.", False),
        ("2,4-dinitrophenol poisoning", "Take 2.", False),
    ],
)
def test_a_comma_separates_alternatives_unless_it_qualifies_a_name(cell, text, is_named):
    assert names_alternative(text, [Alternative.model_validate(cell)]) is is_named


def test_the_rules_get_the_documented_share_of_fresh_phrases_right():
    right = 0
    for line in namings("fresh_namings.txt"):
        name, text = line[2:].split(" | ")
        right += names_alternative(text, [Alternative.model_validate(name)]) is line.startswith("+")
    assert right >= 78
