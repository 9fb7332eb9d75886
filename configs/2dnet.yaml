# The recipe of the original, 2dnet: the plain network on whole slices. These are the defaults.
#   ddrun run configs/2dnet.yaml data.dir=FOLDER
model: ddnet
epochs: 50
batch_size: 1
lr: 1e-4
schedule: expo
decay: 0.95
eval_stats: slice
data: {normalize: slice}
