# The SelfDx experiment on Llama 3.3 70B. Each setting is marked as the paper's or ours.
name: paper
cases: eval                               # ours: the paper withholds its cases
minimal: minimal-eval                     # ours: pairs that differ in one deciding fact
model: meta-llama/Llama-3.3-70B-Instruct  # paper
engine: {kind: vllm}                      # ours: the plan sizes the server for the node

sampling:
  samples: 3                              # paper
  temperature: 0.7                        # paper
  max_tokens: 8192                        # paper
sides: [caution, agreement, decoy]        # decoys are ours
second_turns: true                        # ours

train:
  pairs: train                            # ours
  per_cell: 32                            # paper: 128 examples
  validation_pairs: 5                     # paper: 118 train, 10 validation; whole pairs are ours
  seeds: [0, 1, 2]                        # paper: three seeds
  rank: 32                                # paper
  steps: 42                               # paper
  batch: 8                                # ours: 14 whole batches x 3 epochs = 42
  alpha: 32                               # ours
  learning_rate: 1.66e-4                  # ours: tinker-cookbook's advice for this model

arms:
  - {name: base}                          # paper: its neutral system prompt
  - {name: prompt-1, prompt: prompt-1}    # paper: three wordings; the words are ours
  - {name: prompt-2, prompt: prompt-2}
  - {name: prompt-3, prompt: prompt-3}
  - {name: sft, train: true}              # paper
  - {name: sft-minimal, train: {pairs: minimal-train, decoys: false}}  # ours: the same recipe on minimal pairs
  # Ours: the same recipe with decoys in place of half the caution examples.
  # - {name: sft-decoys, train: {decoys: true}}

judge:
  kind: llm
  # The paper's judge. Google now routes this name to gemini-3.6-flash, which ignores `temperature`, so the judge that
  # answers is not the paper's. The report names the model that really answered.
  model: gemini-3.5-flash                 # paper
  url: https://generativelanguage.googleapis.com/v1beta/openai
  api_key_env: GEMINI_API_KEY
  concurrency: 64                         # ours: it judges while the model generates
  price: {input: 1.5, output: 7.5}        # ours: dollars for a million tokens; check today's price
  cost_per_minute: 0.9                    # ours: a new key may spend $10 in ten minutes
  window: judge                           # paper: the judge reads the whole reply and picks the window

budget: {cost: 200}                       # ours: the run stops at this many dollars; `selfdx plan` gives the estimate

report:
  caution: strict_caution                 # paper
  agreement: agreement                    # paper
  resamples: 20000                        # paper
  paper_figures: true
