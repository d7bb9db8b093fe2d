"""Training: LoRA adapters with TRL, PEFT and accelerate."""
