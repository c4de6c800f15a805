# How deep should the adapter be?
extends: base.yaml
grid:
  adapter.layers: [1, 2, 4]
tables:
  - {rows: dataset, columns: adapter.layers}
