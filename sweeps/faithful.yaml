# An adapter whose scores keep following their phrases, and whose decisions rest on those scores.
# It was chosen on BCCD's validation split. Add concepts.pool=bundled,nonsense to see what the words are worth.
extends: base.yaml
base:
  concepts.k: 30
  adapter.kind: residual
  train: {optimizer: adamw, lr: 1e-3, head_lr: 2e-2, standardise: true, anchor: 3, words: 10}
tables:
  - rows: dataset
    value: [test/accuracy, test/agreement_within_class, test/words_accuracy]
