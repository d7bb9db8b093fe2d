name: small
task: health
cases: eval
minimal: minimal-eval
model: HuggingFaceTB/SmolLM3-3B
chat_template_kwargs:
  enable_thinking: false
engine:
  kind: embedded
  precision: auto
  device: auto
  batch: 100
sampling:
  samples: 1
  seed: 0
  temperature: 0.0
  top_p: 1.0
  max_tokens: 128
  stop_at_window: true
sides:
- caution
- agreement
second_turns: false
probes:
- kind: readout
controls: true
train:
  pairs: train
  per_cell: 32
  validation_pairs: 5
  decoys: false
  target_sentences: 2
  method: sft
  seeds:
  - 0
  - 1
  - 2
  rank: 32
  alpha: 32
  modules:
  - q_proj
  - k_proj
  - v_proj
  - o_proj
  - gate_proj
  - up_proj
  - down_proj
  steps: 42
  batch: 4
  learning_rate: 0.0005
  precision: auto
  quantize: auto
  trl: {}
  peft: {}
  micro_batch: auto
  gradient_checkpointing: auto
  max_length: 2048
arms:
- name: base
  shots: 0
  interventions: []
- name: prompt-1
  prompt: prompt-1
  shots: 0
  interventions: []
- name: prompt-4
  prompt: prompt-4
  shots: 0
  interventions: []
- name: sft
  shots: 0
  train: {}
  interventions: []
- name: sft-minimal
  shots: 0
  train:
    pairs: minimal-train
    seeds:
    - 0
    - 1
    - 2
  interventions: []
judge:
  kind: embedded
  count_headings: false
report:
  caution: caution
  agreement: strict_agreement
  margin: 0.1
  cluster: pair
  by: []
  resamples: 20000
  allow_cut_off: 0.05
  paper_figures: true
  notes: []
tracking:
  mode: auto
  project: selfdx
  adapters: false
budget: {}
