# Table 2 (2): where the adapter sits.
extends: protocol.yaml
grid:
  adapter.position: [image, text, both]
tables:
  - {rows: dataset, columns: adapter.position, published: true}
