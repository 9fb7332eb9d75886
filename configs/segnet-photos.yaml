# A narrow, shallow SegNet for crops of a few photographs. docs/segnet.md makes the folder.
model: segnet
width: 16
depth: 2
permutations: 30
loss: {weights: learned}
epochs: 12
batch_size: 16
lr: 0.01
data:
  patch: 16
  val_crops: 1200
