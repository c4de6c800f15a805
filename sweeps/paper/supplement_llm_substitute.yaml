# A substitute for the supplement's GPT-3 against GPT-4, as its GPT-3 pool was never published.
# It sets the paper's GPT-4 pool against our model-written one. ablation_llm.yaml adds LLMs of today.
extends: protocol.yaml
grid:
  concepts.pool: [paper-gpt4, bundled]
tables:
  - {rows: dataset, columns: concepts.pool, published: true}
