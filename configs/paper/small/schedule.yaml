# ../schedule.yaml in five epochs, each of which stands for ten.
base: [../schedule.yaml, ../../laptop.yaml]
seed: 0

sweep:
  together:
    epochs:  [1, 2, 3, 4, 5]
    retrain: [4, 3, 2, 1, 0]

table:
  reported:
    - {where: epochs=1, 2dnet dense epochs: 10, 2dnet MS-SSIM: 97.76}
    - {where: epochs=2, 2dnet dense epochs: 20, 2dnet MS-SSIM: 96.89}
    - {where: epochs=3, 2dnet dense epochs: 30, 2dnet MS-SSIM: 95.15}
    - {where: epochs=4, 2dnet dense epochs: 40, 2dnet MS-SSIM: 95.77}
    - {where: epochs=5, 2dnet dense epochs: 50, 2dnet MS-SSIM: 97.22}
