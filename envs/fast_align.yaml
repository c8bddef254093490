# SYSTRAN's build of fast_align, which has wheels up to Python 3.11.
channels: [conda-forge]
dependencies:
  - python=3.11
  - pip
  - pip:
      - systran-align==3.5.0
