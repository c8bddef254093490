# The base config of ablations.py, which merges in the corpus and each variant's overrides.
results: out/ablations
pairs:
  en-de:
    corpora: {corpus: multi30k/train}
teacher:
  preset: transformer-small
  encoder_layers: 2
  decoder_layers: 2
  width: 128
  feed_forward: 256
  heads: 2
  dropout: 0.05
  learning_rate: 0.005
  warmup: 200
  batch_size: 1280
  average: 1
distill: {shards: 1}
