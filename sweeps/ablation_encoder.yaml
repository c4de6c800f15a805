# Does a medical encoder serve better than a general one? One that can't be downloaded is left out.
extends: base.yaml
grid:
  encoder: [siglip-b16, clip-b16, clip-l14, plip, biomedclip]
optional: [clip-b16, clip-l14, plip, biomedclip]
tables:
  - {rows: dataset, columns: encoder}
