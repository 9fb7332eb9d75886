# The published recipe for SegNet with a jigsaw head, which ran on 13 GPUs. Add data.dir, a folder
# of photographs, and ranks. docs/segnet.md has the other three variants.
model: segnet
variant: jigsaw
permutations: 500
loss: {weights: fixed, l1: 2, jigsaw: 0.1}
epochs: 94
batch_size: 32
optimizer: sgd
lr: 0.01
momentum: 0.9
weight_decay: 0.0001
schedule: linear
data:
  patch: 96
  augment: true
  epoch_images: 1000000
