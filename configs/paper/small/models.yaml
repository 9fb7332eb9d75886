# ../models.yaml in two short epochs. Needs `ddrun fetch vgg16` and `ddrun fetch vgg19`.
base: [../models.yaml, ../../laptop.yaml]
epochs: 2
seed: 0
