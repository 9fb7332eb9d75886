# LeNet as sums of two of 2,000 values, on made-up stripes, in a few seconds.
base: lenet-small.yaml
method: ppb
num_alpha: 1000
num_beta: 2
