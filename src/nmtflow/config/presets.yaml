# Each preset lists the settings that differ from the defaults in model.py.

# For a million sentence pairs or more, on a GPU.
transformer-base: {}
transformer-student:
  decoder_layers: 2
  width: 256
  feed_forward: 1536
  heads: 4
  learning_rate: 0.0015
# As many weights as transformer-base, but nearly all in the encoder, which runs once per sentence
# and not for each step and hypothesis.
transformer-deep-student:
  encoder_layers: 12
  decoder_layers: 1
  learning_rate: 0.001

# For ten million sentence pairs or more. On a smaller corpus, raise `dropout` to 0.3.
transformer-big:
  width: 1024
  feed_forward: 4096
  heads: 16
  learning_rate: 0.0005
  warmup: 8000
  accumulate: 3

# For tens of thousands of sentence pairs, on a laptop. It is the best preset at that size.
transformer-tiny: &tiny
  encoder_layers: 4
  decoder_layers: 3
  width: 192
  feed_forward: 384
  heads: 3
  dropout: 0.15
  word_dropout: 0.1
  consistency: 1.5
  learning_rate: 0.003
  warmup: 400
  weight_decay: 0.1
  batch_size: 1280
  epochs: 32
transformer-tiny-student:
  <<: *tiny
  decoder_layers: 1
  dropout: 0.1
  word_dropout: 0.05
  consistency: null
  epochs: 14

# For up to a few hundred thousand sentence pairs. On a smaller corpus, it takes a quarter of the
# training time of transformer-tiny.
transformer-small: &small
  encoder_layers: 3
  decoder_layers: 3
  width: 256
  feed_forward: 1024
  heads: 4
  dropout: 0.2
  learning_rate: 0.002
  warmup: 600
  weight_decay: 0.1
  batch_size: 2048
  epochs: 12
transformer-small-student:
  <<: *small
  decoder_layers: 1
  feed_forward: 512
  dropout: 0.15
  learning_rate: 0.0025
lstm-small: &lstm
  architecture: lstm
  encoder_layers: 2
  decoder_layers: 2
  dropout: 0.3
  learning_rate: 0.002
  warmup: 200
  batch_size: 1536
  epochs: 6
  average: 3
  guided_alignment: {weight: 0.5, decay: 0.9}
# The best translation quality on Multi30k within ten minutes of training.
lstm-tiny:
  <<: *lstm
  width: 256
  dropout: 0.2
  learning_rate: 0.004
  epochs: 8

# The models of the two papers; see docs/papers.md.
lstm-paper: &paper
  architecture: lstm
  encoder_layers: 4
  decoder_layers: 4
  width: 800
  embedding: 500
  tied_output: false
  dropout: 0.3
  vocabulary: words
  vocabulary_size: 50k
  optimizer: sgd
  learning_rate: 1.0
  schedule: epoch-decay
  warmup: 0
  clip_norm: 5
  label_smoothing: 0
  batch_size: 64
  batch_unit: sentences
  epochs: 18
  patience: null
  average: 1
  guided_alignment: {weight: 0.5, decay: 0.9}
lstm-paper-student:
  <<: *paper
  encoder_layers: 2
  decoder_layers: 2
  width: 300

# Trains in seconds, to test a configuration.
smoke:
  encoder_layers: 1
  decoder_layers: 1
  width: 64
  feed_forward: 128
  heads: 2
  vocabulary_size: 1000
  learning_rate: 0.01
  batch_size: 1024
  epochs: 4
  max_steps: 120
  average: 2
