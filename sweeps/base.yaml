# What the shipped sweeps share: the datasets, and the paper's epochs and layers for each.
# Every other setting is at its default; docs/sweeps.md lists them.
grid:
  dataset: [phantom, bccd, ham10000, eyepacs]
optional: [bccd, ham10000, eyepacs]
seeds: 5
overrides:
  - when: {dataset: [ham10000, eyepacs], model: [adacbm, mlp, linear, labo]}
    set: {train.epochs: 300}
  - when: {dataset: ham10000, model: [adacbm, mlp]}
    set: {adapter.layers: 2}
metric: val/accuracy
resources: {cpu: 1, gpu: auto}
wandb: {project: adacbm, mode: auto}
