# A generic en-fr model from a third of Europarl, and its adaptation to TICO-19.
pairs:
  en-fr:
    corpora: {europarl: europarl-train}
    dev: europarl-dev
    test: {europarl: europarl-test}
teacher: {preset: transformer-small-student, epochs: 2, dropout: 0.05, max_length: 100, average: 1, vocabulary_size: 8000, warmup: 400}
adapted:
  medical: &medical
    corpora: {tico19: tico19-dev}
    test: {tico19: tico19-test}
  medical-only: {<<: *medical, generic: 0}
