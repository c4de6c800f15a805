# The supplement's selection table: AdaCBM with its own selection, LaBo's, and Label-free CBM's.
# `adacbm report` adds its tables of inhibition and of the selected concepts by category and length.
extends: protocol.yaml
grid:
  concepts.selection: [utility, submodular, label_free]
tables:
  - {rows: dataset, columns: concepts.selection, published: true}
