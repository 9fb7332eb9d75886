# LeNet as a sum of 300 random networks, on made-up stripes, in a few seconds.
base: lenet-small.yaml
method: pranc
num_alpha: 300
lr: 0.003
