# The baselines that train the encoder, beside the linear probe and AdaCBM. They need images, not features, and
# each run takes a whole GPU: on a CPU this is days of work. See "Training the encoder" in docs/encoders.md.
extends: base.yaml
grid:
  model: [linear, finetune, lora, lp_ft, adacbm]
overrides:
  - when: {dataset: [ham10000, eyepacs], model: linear}
    set: {train.epochs: 300}
  - when: {dataset: [ham10000, eyepacs], model: lp_ft}
    set: {lp_ft.probe_epochs: 300}
tables:
  - {rows: model, columns: dataset, reference: {model: linear}}
