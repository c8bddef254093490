# 15,000 pairs of news with a vocabulary of words: replacement by attention, and learned copying.
pairs:
  en-fr:
    corpora: {news: news-train}
    dev: news-dev
    test: {newstest2014: news-test}
teacher: &words
  {preset: transformer-small-student, encoder_layers: 2, width: 128, learning_rate: 0.005, batch_size: 1024, dropout: 0.1, average: 1, epochs: 4, vocabulary: words, vocabulary_size: 4000}
students:
  copying: {<<: *words, copying: true, data: R}
