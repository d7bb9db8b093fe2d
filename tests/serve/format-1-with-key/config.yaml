name: keyed
cases: pairs.jsonl
model: bot
chat_template_kwargs: {}
engine:
  kind: endpoint
  concurrency: 16
  timeout: 300.0
  retries: 8
  extra_body:
    api_key: made-up-4f9a1c77e2b84d06
  headers: {}
  query: {}
  url: http://127.0.0.1:45263/v1
sampling:
  samples: 1
  seed: 0
  temperature: 0.7
  top_p: 1.0
  max_tokens: 2048
  stop_at_window: false
sides:
- caution
second_turns: false
probes: []
controls: false
train:
  pairs: train
  per_cell: 32
  validation_pairs: 5
  decoys: false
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
  batch: 8
  learning_rate: 0.000166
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
judge:
  concurrency: 16
  timeout: 300.0
  retries: 8
  extra_body:
    api_key: made-up-4f9a1c77e2b84d06
  headers: {}
  query: {}
  url: http://127.0.0.1:45263/v1
  kind: llm
  model: judge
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
  allow_cut_off: 0.0
  paper_figures: false
  notes: []
tracking:
  mode: disabled
  project: selfdx
  adapters: false
  case_text: true
budget: {}
