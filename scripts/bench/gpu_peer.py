"""One timed training by a peer, for gpu.py. The random model and the timer that every trainer gets are here too.

This file does not import selfdx, because Unsloth may need an environment of its own. The libraries are imported inside
the functions, because Unsloth must be imported before them.
"""

import json
import resource
import sys
import time
from pathlib import Path
from typing import Any

# The first steps compile kernels and fill the allocator, so they are not timed.
WARM_UP_STEPS = 2
OUT_OF_MEMORY = 3


def build_nf4_model(folder: str, precision: str, device: str) -> Any:
    """Build the model of a folder's config.json, with random weights that are the same in every process.

    Each matrix is drawn on the device and quantised at once, so the unquantised model never exists.
    """
    import torch
    from accelerate import init_empty_weights
    from bitsandbytes.nn import Linear4bit, Params4bit
    from transformers import AutoConfig, AutoModelForCausalLM, BitsAndBytesConfig
    from transformers.quantizers import AutoHfQuantizer

    dtype = getattr(torch, precision)
    with init_empty_weights(include_buffers=False):
        model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(folder), dtype=dtype)
    # The quantiser prepares the model as it would in `from_pretrained`, so PEFT and the trainers treat it alike.
    nf4 = BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True, bnb_4bit_compute_dtype=dtype
    )
    model.hf_quantizer = AutoHfQuantizer.from_config(nf4, pre_quantized=False)
    model.hf_quantizer.preprocess_model(model, device_map={"": device})

    generator = torch.Generator(device).manual_seed(0)
    for module in model.modules():
        if not hasattr(module, "weight"):
            continue
        values = torch.ones(module.weight.shape, dtype=dtype, device=device)
        if values.ndim == 2:
            values.normal_(std=model.config.initializer_range, generator=generator)
        if isinstance(module, Linear4bit):
            # It is the call of `to` that quantises.
            module.weight = Params4bit(values, compress_statistics=True, quant_type="nf4", module=module).to(device)
        else:
            module.weight = torch.nn.Parameter(values, requires_grad=False)
    model.model.rotary_emb.to(device)
    return model.hf_quantizer.postprocess_model(model).eval()


def time_training(trainer: Any) -> dict[str, float]:
    """Train, and give the mean seconds of a step after the warm-up, the peak memory in bytes, and the first loss."""
    import torch
    from transformers import TrainerCallback

    on_gpu = torch.cuda.is_available()
    step_ends = []

    class Timer(TrainerCallback):
        def on_step_end(self, *_: object, **__: object) -> None:
            if on_gpu:
                torch.cuda.synchronize()
            step_ends.append(time.perf_counter())

    if on_gpu:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    trainer.add_callback(Timer())
    trainer.train()
    host_peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {
        "seconds": (step_ends[-1] - step_ends[WARM_UP_STEPS - 1]) / (len(step_ends) - WARM_UP_STEPS),
        "memory": torch.cuda.max_memory_reserved() if on_gpu else host_peak,
        "first_loss": trainer.state.log_history[0]["loss"],
    }


def train_peer(job: dict[str, Any]) -> dict[str, float]:
    if job["peer"] == "Unsloth":
        from unsloth import FastLanguageModel
    import torch
    from datasets import Dataset
    from peft import LoraConfig, get_peft_model
    from transformers import AutoTokenizer
    from trl import SFTConfig, SFTTrainer

    if job["peer"] == "Unsloth":
        checkpointing = "unsloth" if job["checkpointing"] else False
        base, tokenizer = FastLanguageModel.from_pretrained(
            job["saved_model"],
            # There is room for a whole step's rows end to end, so nothing is cut.
            max_seq_length=job["batch"] * max(len(row["input_ids"]) for row in job["rows"]),
            dtype=getattr(torch, job["precision"]),
            load_in_4bit=True,
            fix_tokenizer=False,
            use_gradient_checkpointing=checkpointing,
        )
        model = FastLanguageModel.get_peft_model(base, **job["lora"], use_gradient_checkpointing=checkpointing)
        # Unsloth chooses its own kernels, and leaves out the padding by itself.
        options = {}
    else:
        tokenizer = AutoTokenizer.from_pretrained(job["model"])
        base = build_nf4_model(job["model"], job["precision"], job["device"])
        model = get_peft_model(base, LoraConfig(**job["lora"], task_type="CAUSAL_LM"))
        options = {"padding_free": True, "max_length": None, "use_liger_kernel": job["peer"] == "TRL with Liger"}

    arguments = SFTConfig(
        max_steps=len(job["rows"]) // job["batch"],
        per_device_train_batch_size=job["micro_batch"],
        gradient_accumulation_steps=job["batch"] // job["micro_batch"],
        gradient_checkpointing=job["checkpointing"],
        learning_rate=job["learning_rate"],
        bf16=job["precision"] == "bfloat16",
        use_cpu=job["device"] == "cpu",
        dataset_kwargs={"skip_prepare_dataset": True},
        logging_steps=1,
        save_strategy="no",
        report_to="none",
        output_dir="peer",
        **options,
    )
    rows = Dataset.from_list(job["rows"])
    trainer = SFTTrainer(model=model, args=arguments, train_dataset=rows, processing_class=tokenizer)
    # The rows are in the kit's order. Not every version of transformers has a setting that keeps it.
    trainer._get_train_sampler = lambda *_: torch.utils.data.SequentialSampler(rows)
    return time_training(trainer)


if __name__ == "__main__":
    job_file, result_file = map(Path, sys.argv[1:])
    try:
        result_file.write_text(json.dumps(train_peer(json.loads(job_file.read_text()))))
    except RuntimeError as error:
        if "out of memory" in str(error).lower() or "ALLOC_FAILED" in str(error):
            sys.exit(OUT_OF_MEMORY)
        raise
