# Students of transformer-base on Europarl: R, A and R+A at equal steps. It needs a GPU.
# Pass --set data=DIRECTORY.
results: out/distillation-europarl
pairs:
  en-fr:
    corpora: {europarl: europarl/train}
    dev: europarl/dev
    test: {test: europarl/test}
    evaluate: {dev: europarl/dev}
teacher: {preset: transformer-base}
distill: {shards: 1}
students:
  reference: {preset: transformer-student, data: R}
  automatic: {preset: transformer-student, data: A}
  # An epoch of R+A has twice the steps of one of A.
  combined: {preset: transformer-student, data: R+A, epochs: 10}
