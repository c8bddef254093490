# The fastest config that reaches 30 BLEU on Multi30k's val. Pass --set data=DIRECTORY.
results: out/results
pairs:
  en-de:
    corpora: {multi30k: train}
    dev: val
    test: {val: val}
teacher: {preset: transformer-small, epochs: 2, dropout: 0, batch_size: 1280, warmup: 150, average: 1}
