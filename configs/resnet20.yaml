# ResNet-20 on CIFAR-10's binary version. The model's defaults are the published recipe.
model: resnet20
data: {dir: ../cifar-10-batches-bin}
