# The demo: every stage in a few minutes, offline, on a small synthetic corpus.
results: ../demo
pairs:
  en-de: &synthetic
    corpora:
      synthetic: synthetic:train
    dev: synthetic:dev
    test: {synthetic: "synthetic:test"}
  en-fr: *synthetic
teacher: {preset: smoke, encoder_layers: 2, decoder_layers: 2, width: 96, feed_forward: 256, epochs: 8, max_steps: null, learning_rate: 0.005}
students:
  student: {preset: smoke, data: A, epochs: 8, max_steps: null}
