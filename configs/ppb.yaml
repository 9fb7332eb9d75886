# ResNet-20 on CIFAR-10, where each weight is a sum of 5 of 10,000 values.
base: resnet20.yaml
method: ppb
num_alpha: 2000
num_beta: 5
