# PRANC: ResNet-20 on CIFAR-10 as a sum of 10,000 random networks.
base: resnet20.yaml
method: pranc
num_alpha: 10000
