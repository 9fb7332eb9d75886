# ResNet-20 on CIFAR-10, with a basis for each layer that is made at every step.
# The numbers of coefficients are those published for ResNet-18 on ImageNet-100.
base: resnet20.yaml
method: pranc_otf
num_alpha_enc: 4000
num_alpha_cls: 20000
