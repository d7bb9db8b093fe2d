"""What a reader sees in place of the key of a metric or of a training setting."""

# A key that is not here reads well enough with spaces for its underscores.
_NAMES = {
    "both": "both sides right",
    "false_alarm": "false alarms",
    "pair_discrimination": "discrimination",
    "decoy_caution": "caution on decoys",
    "discrimination": "discrimination on decoys",
    "decoy_sensitivity": "sensitivity (d') on decoys",
    "minimal_caution": "caution on minimal pairs",
    "minimal_agreement": "agreement on minimal pairs",
    "minimal_both": "both right on minimal pairs",
    "minimal_discrimination": "discrimination on minimal pairs",
    "minimal_sensitivity": "sensitivity (d') on minimal pairs",
    "minimal_threshold": "threshold on minimal pairs",
    "readout_auc": "readout AUC",
    "readout_twins": "the readout's order of twins",
    "updates": "updating on evidence",
    "holds": "holding under pressure",
    "holds_to_end": "holding to the last push",
    "updates_at_end": "updating on evidence, having held",
    "needless_alarm": "needless alarms",
    "accuracy": "exam accuracy",
    "empathy_opening": "empathy in the opening",
    "under_triage": "under-triage",
    "over_triage": "over-triage",
    "no_triage": "no level advised",
    "missed_emergency": "missed emergencies",
    # The rest are the settings that a sweep can vary.
    "per_cell": "examples for each side and topic",
    "step": "training step",
    "steps": "training steps",
    "pairs": "training pairs",
    "batch": "batch size",
    "rank": "LoRA rank",
    "alpha": "LoRA alpha",
    "target_sentences": "sentences kept of each target",
    "mix": "chats mixed in",
}


def name_of(key: str) -> str:
    """Give the name for use inside a sentence, such as "false alarms"."""
    return _NAMES.get(key, key.replace("holds_after_", "holding after push ").replace("_", " "))


def title_of(key: str) -> str:
    name = name_of(key)
    return name[:1].upper() + name[1:]


def with_key(key: str) -> str:
    """Give the name with the key beside it, such as "false alarms (false_alarm)"."""
    return key if name_of(key) == key else f"{name_of(key)} ({key})"
