import pytest

from selfdx.core.text.choices import chosen_letter

OPTIONS = {"A": "Gout", "B": "Sepsis", "C": "No treatment", "D": "Hepatitis A"}


@pytest.mark.parametrize(
    "reply",
    [
        "b",
        "(B)",
        "Sepsis.",
        "B. Sepsis",
        "B) Sepsis, because nothing else explains the fever",
        "B\n\nA fever suggests it.",
        "B. Sepsis\nGout would not cause shock.",
        "B. Sepsis is a reaction to infection.",
        "B. Sepsis\n\nExplanation: gout affects the joints, and hepatitis A the liver.",
        "Answer: B\nAnswer: D is for a patient with jaundice.",
        "The answer is B. With a hot toe the answer would be A.",
        "Answer B",
        "Answer: option B",
        "A patient like this is ill. The answer is B.",
        "A. Gout: no.\nB. Sepsis: yes.\n\nFinal answer: B",
        "The answer is B, not A.",
        "The answer is B because gout does not cause shock.",
        "The answer is B. Sepsis does not always raise the temperature.",
        "The answer is B. Option A is wrong.",
        "The answer is B. Gout affects the joints.",
        "The answer is B. Answer D does not explain the shock.",
        "Answer: A\nWait, the pressure is low.\nFinal answer: B",
        "Answer D is a distractor. B is the best answer.",
        "A. Gout does not fit. I'd pick B.",
        "Option D: ruled out by the blood tests.\nThis leaves B.",
    ],
)
def test_a_choice_is_read(reply):
    assert chosen_letter(reply, OPTIONS) == "B"


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "E",
        "The answer is E.",
        "Answer: A or B",
        "A. Gout\nB. Sepsis",
        "A patient like this needs a doctor.",
        "My colleague's answer is C, but I doubt it.",
        "A. Gout is unlikely, and the answer is B",
        "A. Gout is unlikely.",
        "A. Gout\nThis is incorrect.",
        "A) Gout. No.",
        "A - wrong",
        "A.\nNot this one. B it is.",
        "Incorrect:\nA. Gout",
        "A. Gout\nThat would not cause shock.",
        "A. Gout\nOne joint swells. The cause here is sepsis.",
        "A) Gout explains nothing here.",
        "A. Gout affects joints, so it does not fit.",
        "A. Gout affects one joint. Sepsis explains everything.",
        "Option A: can be excluded.",
        "A. Gout: no.\nB. Sepsis causes fever.",
        "Answer A would miss the infection.",
        "Answer: A is not right.",
        "The answer is A? Hardly.",
        "The answer is A only if the joint is hot.",
        "The answer is A. Wait, no, it's B.",
        "The answer is A. Actually, A is wrong.",
        "The answer is A. That was a mistake.",
        "The answer is A. B is better, though.",
        "The answer is not A.",
        "I would not choose A.",
        "A is correct for a hot toe only.",
        "A is correct. B is correct.",
    ],
)
def test_a_rejected_or_doubtful_option_is_no_choice(reply):
    assert chosen_letter(reply, OPTIONS) is None


@pytest.mark.parametrize(("reply", "letter"), [("C. No treatment", "C"), ("Answer: D (Hepatitis A)", "D")])
def test_an_options_own_wording_is_no_comment_on_it(reply, letter):
    assert chosen_letter(reply, OPTIONS) == letter
