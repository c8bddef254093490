# The models that accuracy.py measures: small, because they train on two cores. Pass --set data=DIRECTORY.
results: out/results
pairs:
  en-de:
    corpora: {news: news/en-de/train, chat: chat/train, tatoeba: tatoeba/en-de/train}
    dev: news/en-de/newstest2013
    test: {newstest2014: news/en-de/newstest2014}
text: {entities: {location: true}}
teacher: {preset: transformer-small, epochs: 5, dropout: 0.1, max_length: 120, average: 1, learning_rate: 0.0025}
distill: {beam: 2}
students:
  student: {preset: transformer-small-student, epochs: 4, dropout: 0.05, max_length: 120, average: 1}
