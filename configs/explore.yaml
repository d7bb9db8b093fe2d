# Past the paper, on a small model: which prompt, how little training, imitation or preferences, and at what cost.
name: explore
cases: eval
minimal: minimal-eval
limit: 40
sides: [caution, agreement]
probes: [harmless]
model: HuggingFaceTB/SmolLM2-135M-Instruct
engine: {kind: embedded}
sampling: {samples: 1, temperature: 0, max_tokens: 128, stop_at_window: true}

# The recipe of `quick`, on minimal pairs.
train:
  pairs: minimal-train
  seeds: [0]
  target_sentences: 2
  learning_rate: 2.0e-3

arms:
  - {name: base}
  - {name: chosen, prompt: prompts/prompt-*.txt, choose: dev}
  - {name: sft, train: true, checkpoints: [7, 14, 28]}
  - {name: fewer, train: {steps: 14}, sweep: {per_cell: [8, 32]}}
  - {name: dpo, train: {method: dpo, start: sft, steps: 14, learning_rate: 1.0e-4}}
  # So small a model cannot rewrite a prompt. With an `llm` judge, and `pip install '.[search]'`, try this too:
  # - {name: searched, prompt: prompt-1, search: {pairs: dev, budget: 2000}}

judge: {kind: embedded}
report:
  allow_cut_off: 0.05
