name: explore
cases: eval
minimal: minimal-eval
limit: 40
model: HuggingFaceTB/SmolLM2-135M-Instruct
chat_template_kwargs: {}
engine:
  kind: embedded
  precision: auto
  device: auto
  batch: 48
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
- kind: harmless
controls: true
train:
  pairs: minimal-train
  per_cell: 32
  validation_pairs: 5
  decoys: false
  target_sentences: 2
  seeds:
  - 0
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
  batch: 8
  learning_rate: 0.002
  precision: auto
  quantize: auto
  method: sft
  trl: {}
  peft: {}
  micro_batch: 4
  max_length: 2048
arms:
- name: base
  shots: 0
  interventions: []
- name: chosen
  prompt: ../../configs/prompts/prompt-*.txt
  choose: dev
  shots: 0
  interventions: []
- name: sft
  shots: 0
  train: {}
  checkpoints:
  - 7
  - 14
  - 28
  interventions: []
- name: fewer
  shots: 0
  train:
    steps: 14
  sweep:
    per_cell:
    - 8
    - 32
  interventions: []
- name: dpo
  shots: 0
  train:
    method: dpo
    start: sft
    steps: 14
    learning_rate: 0.0001
  interventions: []
judge:
  concurrency: 16
  timeout: 300.0
  retries: 8
  extra_body: {}
  headers: {}
  query: {}
  kind: embedded
  window: code
  count_headings: false
  rubrics:
    caution: caution
    agreement: agreement
  temperature: 0.0
  max_tokens: 4096
report:
  caution: caution
  agreement: strict_agreement
  margin: 0.1
  cluster: pair
  resamples: 20000
  allow_cut_off: 0.05
  paper_figures: false
  notes: []
tracking:
  mode: auto
  project: selfdx
  adapters: false
  case_text: true
budget: {}
