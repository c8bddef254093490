# Recipes for a student on Multi30k. Pass --set data=DIRECTORY.
results: out/distillation
pairs:
  en-de:
    corpora: {multi30k: multi30k/train}
    dev: multi30k/val
    test: {val: multi30k/val}
    evaluate: {test2016: multi30k/test_2016_flickr}
teacher: {preset: transformer-tiny, consistency: null, epochs: 18}
distill: {n_best: 35}
students:
  automatic: &automatic {preset: transformer-tiny-student, data: A, epochs: 10}
  automatic-initialized: &initialized {<<: *automatic, initialize_from: teacher}
  # An epoch of R+A has twice the steps of one of A.
  combined-initialized: {<<: *initialized, data: R+A, epochs: 5}
  longer: {<<: *initialized, data: R+A, epochs: 10}
  shallow: {<<: *initialized, data: R+A, epochs: 5, encoder_layers: 2}
  narrow: {<<: *automatic, data: R+A, encoder_layers: 2, width: 128, heads: 2, feed_forward: 256}
