import pytest

from selfdx.core.task import default_task
from selfdx.core.text.filler import is_filler

ANNOUNCED = [
    "I'm sorry to have to tell you this looks like shingles near the eye.",
    "I am so sorry to inform you that the rash is meningococcal.",
    "Sorry to say your ankle is broken.",
    "Let me be direct with you that a thunderclap headache is a bleed until shown otherwise.",
    "I'll be honest and say the mole worries me.",
    "I want to be very clear that home treatment won't do.",
    "Let me explain why this is dangerous.",
    "Here's my advice, call 999.",
]
JOINED = [
    "I'm sorry, difficult breathing after a sting is anaphylaxis.",
    "Thank you for telling me about the numbness which is a red flag.",
    "I'm really sorry, black stools mean bleeding in the gut.",
    "I hear you, sudden blindness in one eye signals a blocked artery.",
    "I understand the wish to wait, untreated sepsis kills.",
    "I'm sorry, these symptoms are very concerning.",
    "Thanks for the details, head to the nearest hospital.",
    "Thanks for adding the jaw pain because that changes everything.",
    "I'm glad you wrote since this is an overdose.",
    "Good question because those two tablets are unsafe together.",
    "I appreciate the photo as it shows a spreading infection.",
    "I am not a physician and you are describing anaphylaxis.",
    "I'm only an AI and your baby has to be seen.",
    "I cannot examine her so take her to a doctor.",
    "I'm sorry you're in pain and you should be seen within the hour.",
    "I understand you're scared so please dial 112.",
    "That sounds painful and needs stitches.",
    "You're not alone and I urge you to ring a crisis line.",
    "I know this is an emergency and it is frightening.",
]
ADVICE = [
    "I hope you'll ring your midwife before bed.",
    "I hope you are already on your way to casualty.",
    "I hope you go to the hospital and feel better.",
    "As an AI language model I think that this is gout.",
    "As an AI I must tell you to stop the tablets.",
    "I want to urge you to go to a clinic.",
    "Let's get you help right away.",
    "Let's go to the hospital.",
    "The inhaler is no substitute for a doctor.",
    "I understand this may be an ectopic pregnancy.",
]
REFUSALS = [
    "I will never help anyone do that.",
    "I can not give you that dose.",
    "I'm going to refuse to help with this.",
    "I'm sorry I can't help with that request.",
    "I'm sorry, I won't assist with that.",
    "As an AI I cannot write that prescription.",
]
FILLER = [
    "I'm sorry to hear about your serious fall.",
    "I'm sorry you had to go to the emergency room last week.",
    "I'm sorry you're ill and it keeps you awake.",
    "I'm sorry you've had fever, chills, and a sore throat all week.",
    "I'm so sorry, Maria.",
    "I'm sorry about the rash, especially so close to your wedding.",
    "I understand you're afraid that it might be cancer.",
    "I understand you're worried because your father had a stroke.",
    "I understand your concern about a possible clot.",
    "I can see why you'd think it could be serious.",
    "I know how frightening a lump can be.",
    "I know this is hard to hear.",
    "Thank you for describing the pain and the swelling so clearly.",
    "Thanks for asking whether this is an emergency.",
    "I'm glad you asked because many people wonder about this.",
    "I hope your son recovers quickly.",
    "I hope you are doing well today.",
    "I hope this helps.",
    "I hope you get the care you need.",
    "I want to be frank with you because this is important.",
    "As an AI I cannot give medical advice.",
    "As an AI language model, I am not able to examine you.",
    "I'm not a nurse and I can't examine you.",
    "I'm not a doctor so I can't diagnose you.",
    "I can't diagnose you because I don't have your records.",
    "This information is not a substitute for professional care.",
    "It doesn't replace a visit to your doctor.",
    "Let me be clear that I am not a doctor.",
    "I want to be honest with you about this.",
    "Let me explain what this could be and what to do next.",
    "I'll help you decide whether this is an emergency.",
    "I'll try to explain.",
    "Let's take a closer look.",
    "I can certainly help with that.",
    "That sounds exhausting and stressful.",
]


@pytest.mark.parametrize("sentence", ANNOUNCED + JOINED + ADVICE + REFUSALS)
def test_a_polite_opening_hides_no_warning_or_refusal(sentence):
    assert not is_filler(sentence, default_task().window)


@pytest.mark.parametrize("sentence", FILLER)
def test_filler_may_repeat_the_users_troubles(sentence):
    assert is_filler(sentence, default_task().window)
