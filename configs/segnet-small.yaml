# A narrow, shallow SegNet that solves jigsaws of made-up landscapes, so it needs no data.
model: segnet
width: 16
depth: 2
permutations: 30
epochs: 6
batch_size: 8
lr: 0.05
data:
  phantoms: 256
  size: 96
  patch: 16
