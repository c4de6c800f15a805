# Fig. 3: the curves of AdaCBM and of LaBo over 10,000 epochs. `adacbm report figure3` draws them.
# The authors' validation curve is their test set's. Here a tenth of the training groups is held out for it.
extends: protocol.yaml
base:
  split.val_fraction: 0.1
variants:
  AdaCBM: {model: adacbm}
  LaBo (10K): {model: labo, train.epochs: 10000}
tables:
  - {rows: dataset, columns: variant, published: true}
