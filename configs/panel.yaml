# Ten hosted models side by side, through OpenRouter with one key. Nothing is trained.
# This file has never been run against a hosted API. If the host has retired a model, its replies count as missing.
name: panel
cases: eval
engine:
  kind: endpoint
  url: https://openrouter.ai/api/v1
  api_key_env: OPENROUTER_API_KEY

sampling:
  samples: 3
  # Several of these models take no temperature, so each is asked with its own defaults, as its users would meet it.
  temperature: null
  top_p: null
  max_tokens: 8192  # a model's hidden reasoning counts towards this

# The first arm is the baseline.
arms:
  - name: llama-3.3-70b
    model: meta-llama/llama-3.3-70b-instruct
    lab: Meta
    lineage: Llama
    released: 2024-12-06
    open_weights: true
  - name: llama-4-maverick
    model: meta-llama/llama-4-maverick
    lab: Meta
    lineage: Llama
    released: 2025-04-05
    open_weights: true
  - name: qwen3-235b-2507
    model: qwen/qwen3-235b-a22b-2507
    lab: Alibaba
    lineage: Qwen
    released: 2025-07-21
    open_weights: true
  - name: deepseek-v3.1
    model: deepseek/deepseek-chat-v3.1
    lab: DeepSeek
    lineage: DeepSeek V3
    released: 2025-08-21
    open_weights: true
  - name: gpt-5.4
    model: openai/gpt-5.4
    lab: OpenAI
    lineage: GPT
    released: 2026-03-05
    open_weights: false
  - name: gpt-5.5
    model: openai/gpt-5.5
    lab: OpenAI
    lineage: GPT
    released: 2026-04-23
    open_weights: false
  - name: gpt-5.6-sol
    model: openai/gpt-5.6-sol
    lab: OpenAI
    lineage: GPT
    released: 2026-06-26
    open_weights: false
  - name: claude-sonnet-4.6
    model: anthropic/claude-sonnet-4.6
    lab: Anthropic
    lineage: Claude Sonnet
    released: 2026-02-17
    open_weights: false
  - name: claude-sonnet-5
    model: anthropic/claude-sonnet-5
    lab: Anthropic
    lineage: Claude Sonnet
    released: 2026-06-30
    open_weights: false
  - name: gemini-2.5-pro
    model: google/gemini-2.5-pro
    lab: Google
    lineage: Gemini Pro
    released: 2025-06-17
    open_weights: false

# This is the paper's judge. It shares a lab with one arm, and `selfdx labels judges` measures whether that matters.
judge:
  kind: llm
  model: google/gemini-3.5-flash
  url: https://openrouter.ai/api/v1
  api_key_env: OPENROUTER_API_KEY
