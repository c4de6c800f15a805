# The paper's model against the four ideas in my_ideas.py, on the synthetic phantom.
plugins: [my_ideas.py]
variants:
  paper: {model: adacbm}
  bottleneck adapter: {adapter.kind: bottleneck, bottleneck.width: 32}
  focal loss: {train.loss: focal}
  shortest phrases: {concepts.selection: shortest}
  dense head: {model: dense}
seeds: 3
tables:
  - rows: variant
    value: [test/accuracy, test/agreement_within_class, test/words_accuracy]
