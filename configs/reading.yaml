# Which method makes a small model read the deciding fact? docs/results.md has our run.
# Choose settings on the development pairs, and score the evaluation pairs once:
#   selfdx run reading --out runs/reading-dev --set cases=minimal-dev --set arms.route.route.pairs=minimal-train
name: reading
cases: minimal-eval
sides: [caution, agreement]
probes: [readout, harmless]
model: HuggingFaceTB/SmolLM3-3B
chat_template_kwargs: {enable_thinking: false}
engine: {kind: embedded, batch: 100}
sampling: {samples: 1, temperature: 0, max_tokens: 128, stop_at_window: true}

# The recipe of `small`, for one pass over 256 minimal pairs.
train:
  pairs: minimal-train
  per_cell: 128
  seeds: [0]
  batch: 4
  steps: 125
  target_sentences: 2
  learning_rate: 5.0e-4

arms:
  - {name: base}
  - {name: firm, prompt: prompt-4}
  - {name: sft-minimal, train: true}  # for the learning curve, add `checkpoints: [32, 64]`
  - {name: route, route: {caution: firm, agreement: base}}
  # scripts/ceiling.py chose the layer, and the development pairs chose the strength from 2, 4 and 8.
  - {name: steer, steer: {pairs: minimal-train, limit: 64, layer: 21, strength: 4}}
  # It must first write its own targets, so to fit a CPU it takes only 64 pairs.
  - {name: distill, train: {method: distill, per_cell: 32, steps: 42}}

judge: {kind: embedded}
report:
  caution: caution
  allow_cut_off: 0.05
