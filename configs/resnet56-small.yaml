# A narrow ResNet-56 on made-up stripes, in under a minute.
model: resnet56
width: 8
epochs: 4
batch_size: 32
lr: 0.003
data: {phantoms: 2000, size: 16}
