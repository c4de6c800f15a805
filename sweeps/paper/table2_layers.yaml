# Table 2 (3): the adapter's depth. The paper gives no figure for four layers on DR.
extends: protocol.yaml
grid:
  adapter.layers: [1, 2, 4]
exclude:
  - {dataset: eyepacs, adapter.layers: 4}
tables:
  - {rows: dataset, columns: adapter.layers, published: true}
