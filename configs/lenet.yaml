# LeNet on Fashion-MNIST, where Debian's and Ubuntu's dataset-fashion-mnist puts it.
model: lenet
epochs: 10
batch_size: 64
decay_epochs: 5
data: {dir: /usr/share/datasets/fashion-mnist}
