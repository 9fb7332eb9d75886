# How many of 50 epochs should be dense? The pruning is that of 2dnet's settings file.
#   ddrun run configs/paper/schedule.yaml data.dir=FOLDER
base: common.yaml
prune: {type: l1_struc, amount: 0.5}

sweep:
  together:
    epochs:  [ 5, 10, 15, 20, 25, 30, 35, 40, 45, 50]
    retrain: [45, 40, 35, 30, 25, 20, 15, 10,  5,  0]
  seed: [0, 1, 2]

table:
  by: [epochs, retrain]
  metrics: [ms_ssim_2dnet%, psnr]
  baseline: retrain=0
  reported:
    - {where: epochs=5, 2dnet MS-SSIM: 97.20}
    - {where: epochs=10, 2dnet MS-SSIM: 97.76}
    - {where: epochs=15, 2dnet MS-SSIM: 96.44}
    - {where: epochs=20, 2dnet MS-SSIM: 96.89}
    - {where: epochs=25, 2dnet MS-SSIM: 97.30}
    - {where: epochs=30, 2dnet MS-SSIM: 95.15}
    - {where: epochs=35, 2dnet MS-SSIM: 96.07}
    - {where: epochs=40, 2dnet MS-SSIM: 95.77}
    - {where: epochs=45, 2dnet MS-SSIM: 94.34}
    - {where: epochs=50, 2dnet MS-SSIM: 97.22}
