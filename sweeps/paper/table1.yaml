# Table 1, for the models that leave the encoder frozen. Logistic regression and the MLP are not in the paper.
extends: protocol.yaml
variants:
  Linear: {model: linear}
  Logistic regression: {model: logistic}
  MLP: {model: mlp}
  Label-free CBM: {model: label_free}
  LaBo k=10: {model: labo, concepts.k: 10}
  LaBo k=20: {model: labo, concepts.k: 20}
  LaBo k=50: {model: labo, concepts.k: 50}
  LaBo (10K) k=10: {model: labo, concepts.k: 10, train.epochs: 10000}
  LaBo (10K) k=20: {model: labo, concepts.k: 20, train.epochs: 10000}
  LaBo (10K) k=50: {model: labo, concepts.k: 50, train.epochs: 10000}
  AdaCBM k=10: {concepts.k: 10}
  AdaCBM k=20: {concepts.k: 20}
  AdaCBM k=50: {concepts.k: 50}
tables:
  - {rows: variant, columns: dataset, reference: {variant: AdaCBM k=10}, published: true}
