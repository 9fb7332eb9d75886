# From 1 GPU to 16, with one slice on each in a step, and no change to the rate.
#   ddrun submit configs/paper/scaling.yaml data.dir=FOLDER device=cuda
#   ddrun run configs/paper/scaling.yaml data.dir=FOLDER ranks=1,2,4,8
base: common.yaml

sweep:
  cases:
    - {ranks: 1}
    - {ranks: 2}
    - {ranks: 4}
    - {ranks: 8}
    - {ranks: 16, slurm.nodes: 2} # of eight GPUs each

table:
  by: ranks
  metrics: [ms_ssim_2dnet%, images_per_second]
  baseline: ranks=1
  reported:
    - {where: ranks=1, 2dnet speed-up: 1, 2dnet MS-SSIM: 97.22}
    - {where: ranks=2, 2dnet speed-up: 1.92, 2dnet MS-SSIM: 93.02}
    - {where: ranks=4, 2dnet speed-up: 3.85, 2dnet MS-SSIM: 89}
    - {where: ranks=8, 2dnet speed-up: 7.14, 2dnet MS-SSIM: 86}
    - {where: ranks=16, 2dnet speed-up: 14.71, 2dnet MS-SSIM: 80}
