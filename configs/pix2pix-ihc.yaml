# A narrow pix2pix on tiles of scikit-image's stained tissue, which docs/pix2pix.md says how to cut.
#   ddrun run configs/pix2pix-ihc.yaml data.dir=ihc
model: pix2pix
width: 16
depth: 5
epochs: 40
data: {patch: 64}
