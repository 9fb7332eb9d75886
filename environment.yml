# Everything that building and testing need, for people without root:
#   conda env create -f environment.yml && conda activate ddrun && make demo
name: ddrun
channels:
  - conda-forge
  - nodefaults
dependencies:
  - c-compiler
  - cxx-compiler
  - make
  - pkg-config
  - git
  - curl
  - jansson
  - hdf5
  - libjpeg-turbo
  - libpng
  - libsqlite
  - libtiff
  - onednn=*=omp*  # its threads must be the same OpenMP team as ours
  - xxhash
  - yaml
  - zlib
  - cmocka
  - python
