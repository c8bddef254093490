# 5,000 pairs of Multi30k, with 12,000 other captions in each language.
pairs:
  en-de:
    corpora: {multi30k: scarce-train}
    dev: multi30k-dev
    test: {test2016: multi30k-test}
teacher: &tiny
  {preset: transformer-small-student, encoder_layers: 2, width: 128, learning_rate: 0.005, batch_size: 1024, average: 1, epochs: 8, metric: perplexity, data: R}
back_translate: {captions: scarce-german.de}
forward_translate: {captions: scarce-english.en}
distill: {teacher: duo, beam: 2, shards: 1}
ensembles: {duo: [teacher, second]}
fused: {fused: {text: {captions: scarce-german.de}}}
students:
  second: {<<: *tiny, seed: 2}
  back-translated: {<<: *tiny, data: R+B, epochs: 3}
  student: {<<: *tiny, data: A, epochs: 3}
  words: &words {<<: *tiny, vocabulary: words, vocabulary_size: 3000}
  vectors: {<<: *words, embeddings: {source: en.vec, target: de.vec}}
  frozen: {<<: *words, embeddings: {source: en.vec, target: de.vec, frozen: true}}
