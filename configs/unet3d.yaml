# The 3-D U-Net at full size, from an N-body simulation to its hydrodynamics. It needs a GPU.
#   ddrun run configs/unet3d.yaml data.dir=FILE.h5
# These are the model's defaults; docs/unet3d.md explains them.
model: unet3d
width: 64
depth: 6
epochs: 2
batch_size: 1
lr: 1e-4 # several ranks multiply it by their number, and warm up over 5000 steps
schedule: piecewise
decay_steps: 40000
loss:
  density: 0.01
data:
  patch: 256
  augment: true
  crops_per_rank: 20
  val_crops: 16
