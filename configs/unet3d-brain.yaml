# A narrow 3-D U-Net that strips the skull from an MRI. docs/unet3d.md shows how to make the file.
#   ddrun run configs/unet3d-brain.yaml data.dir=brain
model: unet3d
width: 16
depth: 4
epochs: 20
batch_size: 2
lr: 1e-3
schedule: linear
loss:
  density: 0 # the values are not a density's logarithm
data:
  patch: 48
  crops_per_rank: 180
  val_crops: 32
