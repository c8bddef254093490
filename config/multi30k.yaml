# Multi30k (Elliott et al., 2016): 29,000 image captions, for research use. It is downloaded,
# unless `data` names a local folder with the same files: --config data=FOLDER
data: https://raw.githubusercontent.com/multi30k/dataset/master/data/task1/raw
results: ../results
pairs:
  en-de: &multi30k
    corpora:
      multi30k: train
    dev: val
    test: {test2016: test_2016_flickr}
    evaluate: {val: val}
  en-fr: {<<: *multi30k, teacher: {preset: lstm-tiny}}
teacher: {preset: transformer-tiny}
students:
  student: {preset: transformer-tiny-student, data: A}
