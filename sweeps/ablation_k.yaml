# How many concepts does a class need?
extends: base.yaml
grid:
  concepts.k: [1, 3, 10, 20, 50]
tables:
  - {rows: dataset, columns: concepts.k, reference: {concepts.k: 10}}
