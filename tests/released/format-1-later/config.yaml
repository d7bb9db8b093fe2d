name: released-later
cases: pairs.jsonl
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
  max_tokens: 40
  stop_at_window: true
sides:
- caution
- agreement
second_turns: false
probes: []
controls: false
train:
  pairs: train.jsonl
  per_cell: 2
  validation_pairs: 1
  decoys: false
  target_sentences: 2
  seeds:
  - 0
  rank: 1
  alpha: 1
  modules:
  - v_proj
  steps: 2
  batch: 2
  learning_rate: 0.002
  precision: auto
  quantize: auto
  method: sft
  trl: {}
  peft: {}
  micro_batch: 1
  max_length: 2048
arms:
- name: base
  shots: 0
  interventions: []
- name: chosen
  prompt: wordings/*.txt
  choose: dev.jsonl
  shots: 0
  interventions: []
- name: sft
  shots: 0
  train: {}
  checkpoints:
  - 1
  interventions: []
- name: dpo
  shots: 0
  train:
    method: dpo
    start: sft
    steps: 1
    trl:
      beta: 0.2
  interventions: []
- name: copied
  shots: 0
  interventions:
  - kind: plugins.py:Copied
- name: bot
  prompt: careful.txt
  shots: 0
  engine:
    kind: function
    function: plugins.py:reply
    concurrency: 1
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
  resamples: 200
  allow_cut_off: 1.0
  paper_figures: false
  notes: []
tracking:
  mode: disabled
  project: selfdx
  adapters: false
  case_text: true
budget: {}
