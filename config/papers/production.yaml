# The online systems of Crego et al. (2016): Table 12, with the corpus sizes of Table 2.
# Their corpora are not public, so OPUS stands in; its pt mixes in the paper's Brazilian Portuguese.
# Each language's tokenization is the default one, except that Dutch compounds stay whole.
results: ../../results/production
teacher: {preset: lstm-paper, guided_alignment: {last_epoch: 4}}
text: {politeness: false}
pairs:
  zh-en:
    corpora: &un
      wikipedia: opus:WikiMatrix/v1
      un: {path: "opus:MultiUN/v1", share: 0.4}
    mix: {size: 5.8M}
    teacher: {epochs: 12}
  en-it:
    corpora: &europe
      wikipedia: opus:WikiMatrix/v1
      subtitles: {path: "opus:OpenSubtitles/v2018", share: 0.2}
      europarl: {path: "opus:Europarl/v8", share: 0.4}
    mix: {size: 3.6M}
    teacher: {epochs: 16}
  it-en:
    corpora: *europe
    mix: {size: 3.6M}
    teacher: {epochs: 16}
  en-ar:
    corpora: *un
    mix: {size: 5M}
    teacher: {epochs: 15}
    text:
      entities: &plain {number: false, measure: false, money: false, date: false, year: false,
        time: false, hour: false, url: false, email: false, code: false, person: false,
        organization: false}
  ar-en:
    corpora: *un
    mix: {size: 5M}
    teacher: {epochs: 15}
    text: {entities: *plain}
  en-es:
    corpora: *europe
    mix: {size: 3.5M}
    teacher: {epochs: 18}
  es-en:
    corpora: *europe
    mix: {size: 3.5M}
    teacher: {epochs: 18}
  en-de:
    corpora: *europe
    mix: {size: 2.6M}
    teacher: {epochs: 17}
  de-en:
    corpora: *europe
    mix: {size: 2.6M}
    teacher: {epochs: 18}
  en-nl:
    corpora: *europe
    mix: {size: 2.1M}
    teacher: {epochs: 17}
    text: {entities: *plain, target: {compounds: false}}
  nl-en:
    corpora: *europe
    mix: {size: 2.1M}
    teacher: {epochs: 14}
    text: {entities: *plain, source: {compounds: false}}
  en-fr:
    corpora: *europe
    mix: {size: 9.3M}
    teacher: {epochs: 18, stages: 2}
  fr-en:
    corpora: *europe
    mix: {size: 9.3M}
    teacher: {epochs: 17}
  ja-en:
    corpora: &web
      wikipedia: opus:WikiMatrix/v1
      subtitles: {path: "opus:OpenSubtitles/v2018", share: 0.2}
    mix: {size: 1.3M}
    teacher: {epochs: 11, vocabulary: subwords, guided_alignment: {weight: 0}}
    text: {entities: *plain}
  fr-pt:
    corpora: *europe
    mix: {size: 1.6M}
    teacher: {epochs: 18}
  pt-fr:
    corpora: *europe
    mix: {size: 1.6M}
    teacher: {epochs: 18}
  en-pt:
    corpora: *europe
    mix: {size: 2.7M}
    teacher: {epochs: 18}
  pt-en:
    corpora: *europe
    mix: {size: 2.7M}
    teacher: {epochs: 18}
  fr-it:
    corpora: *europe
    mix: {size: 3.1M}
    teacher: {epochs: 18}
  it-fr:
    corpora: *europe
    mix: {size: 3.1M}
    teacher: {epochs: 18}
  fr-ar:
    corpora: *un
    mix: {size: 5M}
    teacher: {epochs: 10}
    text: {entities: *plain}
  ar-fr:
    corpora: *un
    mix: {size: 5M}
    teacher: {epochs: 15}
    text: {entities: *plain}
  fr-es:
    corpora: *europe
    mix: {size: 2.8M}
    teacher: {epochs: 18}
  es-fr:
    corpora: *europe
    mix: {size: 2.8M}
    teacher: {epochs: 18}
  fr-de:
    corpora: *europe
    mix: {size: 2.4M}
    teacher: {epochs: 17}
    text: {entities: *plain}
  de-fr:
    corpora: *europe
    mix: {size: 2.4M}
    teacher: {epochs: 16}
    text: {entities: *plain}
  nl-fr:
    corpora: *europe
    mix: {size: 3M}
    teacher: {epochs: 16}
    text: {entities: *plain, source: {compounds: false}}
  fr-zh:
    corpora: *un
    mix: {size: 3M}
    teacher: {epochs: 18}
    text: {entities: *plain}
  ja-ko:
    corpora: *web
    mix: {size: 1.4M}
    teacher: {epochs: 18, width: 1000, vocabulary: subwords, guided_alignment: {weight: 0}}
    text: {entities: *plain}
  ko-ja:
    corpora: *web
    mix: {size: 1.4M}
    teacher: {epochs: 18, width: 1000, vocabulary: subwords, guided_alignment: {weight: 0}}
    text: {entities: *plain}
  en-ko:
    corpora: *web
    mix: {size: 3.5M}
    teacher: {epochs: 17, width: 1000, vocabulary: subwords, guided_alignment: {weight: 0}}
    text: {entities: *plain, politeness: true}
  fa-en:
    corpora: *web
    mix: {size: 795k}
    teacher: {epochs: 18, guided_alignment: {last_epoch: null}}
    text: {entities: *plain}
