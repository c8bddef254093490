# Non-Latin scripts through every stage, on NTREX's 1,000 lines. That is too little data to
# generalize, so the models are also scored on their training lines. Pass --set data=DIRECTORY.
results: out/languages
pairs:
  zh-en: &ntrex
    corpora: {ntrex: ntrex/test}
    evaluate: {seen: ntrex/test}
  en-zh: *ntrex
  en-ar: *ntrex
  en-ko: *ntrex
holdout: {size: 10}
teacher: &memorising
  preset: smoke
  width: 128
  feed_forward: 256
  vocabulary_size: 4000
  dropout: 0
  label_smoothing: 0
  learning_rate: 0.005
  batch_size: 768
  epochs: 12
  max_steps: null
  patience: null
  average: 3
students:
  student: {<<: *memorising, epochs: 2}
# Without a dev set, the final weights are used, which fit the training lines best.
adapted:
  memorised: {corpora: {ntrex: ntrex/test}, generic: 0, epochs: 12, learning_rate: 0.004}
distill: {beam: 1, shards: 1}
decode: {beam: 2}
