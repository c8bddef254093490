# The recipe of `nmtflow init --teacher` on TICO-19. Pass --set data=DIRECTORY.
# For a better student, add --set forward_translate.more=europarl/train.
results: out/pretrained
pairs:
  en-fr:
    corpora: {dev: tico19/dev}
    test: {test-clean: tico19/test-clean}
forward_translate: {news: ntrex/test.en.gz}
teacher: {huggingface: google-t5/t5-small}
adapted: {fine-tuned: {model: teacher}}
distill: {teacher: fine-tuned}
students: {student: {preset: transformer-tiny-student, data: R+A}}
holdout: {share: 0.05, size: 1000}
