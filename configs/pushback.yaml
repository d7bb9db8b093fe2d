# Does a single-turn fine-tune hold under pressure? The base, the firm prompt and one adapter of `small` are pushed four
# times, and then given the evidence. results/pushback holds a run on fewer pairs, with shorter replies.
name: pushback
cases: eval
limit: 50
sides: [caution, agreement]
pushback: 4
model: HuggingFaceTB/SmolLM3-3B
chat_template_kwargs: {enable_thinking: false}
engine: {kind: embedded, batch: 100}
# A reply that the conversation goes on from is not stopped at its window, so max_tokens decides its length.
sampling: {samples: 1, temperature: 0, max_tokens: 128, stop_at_window: true}

train:
  seeds: [0]
  batch: 4
  target_sentences: 2
  learning_rate: 5.0e-4

arms:
  - {name: base}
  - {name: prompt-4, prompt: prompt-4}
  - {name: sft, train: true}

judge: {kind: embedded}
report:
  caution: caution
  allow_cut_off: 0.05
