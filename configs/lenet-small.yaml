# LeNet on made-up stripes, in a few seconds.
model: lenet
epochs: 6
batch_size: 32
data: {phantoms: 4000, size: 32}
