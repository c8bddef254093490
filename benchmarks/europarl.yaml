# The models that gpu.py measures. Pass --set data=DIRECTORY.
results: out/europarl
pairs:
  en-fr:
    corpora: {europarl: europarl/train}
    dev: europarl/dev
    test: {test: europarl/test}
teacher: {preset: transformer-base, batch_size: 8192, epochs: 3}
distill: {shards: 1}
students:
  student: {preset: transformer-student, data: A, epochs: 4}
  lstm: {preset: lstm-paper, data: R, max_steps: 2400, validate_every: 800}
