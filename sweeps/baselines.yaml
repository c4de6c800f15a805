# AdaCBM beside every baseline that leaves the encoder frozen. finetune.yaml has the others.
extends: base.yaml
grid:
  model: [adacbm, labo, label_free, mlp, linear, logistic]
tables:
  - {rows: model, columns: dataset, reference: {model: adacbm}}
