name: stored
out: out
model: bot
engine:
  kind: endpoint
  url: http://127.0.0.1:38147/v1
arms:
- name: base
train:
  validation_pairs: 1
tracking:
  mode: disabled
