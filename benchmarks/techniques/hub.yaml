# A Hugging Face model as the teacher of 5,000 pairs of Multi30k.
pairs:
  en-de:
    corpora: {multi30k: scarce-train}
    dev: multi30k-dev
    test: {test2016: multi30k-test}
teacher: {huggingface: google-t5/t5-small}
distill: {beam: 1, shards: 1}
decode: {beam: 1}
students:
  student: {preset: transformer-small-student, encoder_layers: 2, width: 128, learning_rate: 0.005, batch_size: 1024, average: 1, epochs: 8, metric: perplexity}
