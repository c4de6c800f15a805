# What does anchoring the scores to their phrases cost, and what does it keep? Nonsense phrases are the control.
# `adacbm report anchor` draws accuracy against both checks.
extends: base.yaml
grid:
  concepts.pool: [bundled, nonsense]
  train.anchor: [0, 1, 3, 10]
seeds: 3
tables:
  - rows: [dataset, concepts.pool, train.anchor]
    value: [test/accuracy, test/agreement_within_class, test/words_accuracy]
