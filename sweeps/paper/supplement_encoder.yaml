# The supplement's encoder table.
extends: protocol.yaml
grid:
  encoder: [clip-l14, plip, biomedclip]
optional: [plip, biomedclip]
tables:
  - {rows: dataset, columns: encoder, published: true}
