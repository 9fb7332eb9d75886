# What each type and amount of gradual pruning costs in quality, and saves in time: 9 runs.
#   ddrun run configs/ct-sparsity.yaml data.dir=FOLDER
#   ddrun report name=ct-sparsity -o report.html
base: ct-residual.yaml
epochs: 2
retrain: 28
prune: {epochs: 14}
# On 64x64 patches the deepest layers see mostly padding, and some pruned runs then leave blotches
# in whole slices.
batch_size: 2
data: {patch: 128, patches_per_slice: 5}

sweep:
  cases:
    - {epochs: 30, retrain: 0}
    - {prune.type: mag, prune.amount: 0.5}
    - {prune.type: mag, prune.amount: 0.9}
    - {prune.type: mag, prune.amount: 0.95}
    - {prune.type: mag_global, prune.amount: 0.9}
    - {prune.type: mag_global, prune.amount: 0.95}
    - {prune.type: l1_struc, prune.amount: 0.25}
    - {prune.type: l1_struc, prune.amount: 0.5}
    - {prune.type: l1_struc, prune.amount: 0.75}

table:
  by: [prune.type, prune.amount]
  metrics: [psnr, ssim, sparsity]
  baseline: retrain=0
