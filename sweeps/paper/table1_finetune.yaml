# Table 1, for the models that train the encoder. The paper gives no settings for them, so these are ours.
# Each run takes a whole GPU, and one of finetune or lp_ft stores about 1.2 GB.
extends: protocol.yaml
variants:
  Linear: {model: linear}
  Fine-tuning: {model: finetune}
  LoRA: {model: lora}
  Linear, then fine-tuning: {model: lp_ft}
overrides:
  - when: {dataset: [ham10000, eyepacs], model: lp_ft}
    set: {lp_ft.probe_epochs: 300}
tables:
  - {rows: variant, columns: dataset, published: true}
