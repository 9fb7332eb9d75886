# pix2pix from nuclei masks to histopathology, as it was trained on UniToPatho, on two GPUs.
#   ddrun run configs/pix2pix.yaml data.dir=FOLDER
model: pix2pix
epochs: 150
ranks: 2
batch_size: 2 # images on each rank, of five crops each
lr: 2e-4
beta1: 0.5
schedule: constant
sync_bn: true
mp: fp16
dropout: 0.5
loss: {l1: 75}
data: {patch: 256, augment: true}
