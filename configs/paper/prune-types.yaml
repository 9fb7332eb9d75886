# 50 epochs dense, against three kinds of pruning after 25, as 2dnet's settings file splits them.
#   ddrun run configs/paper/prune-types.yaml data.dir=FOLDER
base: common.yaml
epochs: 25
retrain: 25
prune: {amount: 0.5}

sweep:
  cases:
    - {epochs: 50, retrain: 0}
    - {prune.type: l1_struc}
    - {prune.type: random_unstru}
    - {prune.type: mag}
  seed: [0, 1, 2]

table:
  by: prune.type
  metrics: [ms_ssim_2dnet%, psnr, sparsity]
  baseline: retrain=0
  reported:
    - {where: retrain=0, 2dnet minutes: 79, 2dnet MS-SSIM: 97.22}
    - {where: [retrain>0, prune.type=l1_struc], 2dnet minutes: 70}
    - {where: [retrain>0, prune.type=random_unstru], 2dnet minutes: 72}
    - {where: [retrain>0, prune.type=mag], 2dnet minutes: 71}
