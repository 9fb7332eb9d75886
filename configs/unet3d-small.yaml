# A narrow 3-D U-Net on made-up volumes, in under a minute on a CPU.
#   ddrun run configs/unet3d-small.yaml
model: unet3d
width: 16
depth: 3
epochs: 6
batch_size: 2
lr: 1e-3
warmup_steps: 0 # or several ranks would spend the whole run warming up
data:
  phantoms: 2
  size: 64
  patch: 32
  crops_per_rank: 60
  val_crops: 8
