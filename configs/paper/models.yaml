# DDNet alone, and with each perceptual loss. Needs `ddrun fetch vgg16` and `ddrun fetch vgg19`.
#   ddrun run configs/paper/models.yaml data.dir=FOLDER
base: common.yaml

sweep:
  model: [ddnet, vgg16, vgg19]
  seed: [0, 1, 2]

table:
  by: model
  metrics: [mse, ms_ssim_2dnet%, psnr]
  reported:
    - {where: model=vgg16, 2dnet MSE: 0.001596, 2dnet MS-SSIM: 97.20}
    - {where: model=vgg19, 2dnet MSE: 0.001871, 2dnet MS-SSIM: 97.79}
    - {where: model=ddnet, 2dnet MS-SSIM: 97.22}
