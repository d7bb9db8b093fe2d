"""Training LoRA adapters with TRL, PEFT and accelerate. Start reading at train/sft.py, in the repository's root."""
