# ResNet-20 on CIFAR-10, whose weights share 10,000 values.
base: resnet20.yaml
method: pranc_bin
num_alpha: 10000
