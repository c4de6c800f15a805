# Table 2 (1): a doctor's concepts against GPT-4's. Here LaBo too selects by utility.
extends: protocol.yaml
base:
  concepts.selection: utility
grid:
  model: [labo, adacbm]
  concepts.pool: [paper-doctor, paper-gpt4]
tables:
  - {rows: dataset, columns: [model, concepts.pool], reference: {concepts.pool: paper-gpt4}, published: true}
