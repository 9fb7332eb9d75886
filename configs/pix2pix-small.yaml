# A narrow, shallow pix2pix on made-up tissue.
#   ddrun run configs/pix2pix-small.yaml
model: pix2pix
width: 16
depth: 5
epochs: 12
lr: 1e-3
data: {phantoms: 24, size: 128, patch: 64}
