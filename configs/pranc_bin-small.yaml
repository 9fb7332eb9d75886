# LeNet as 2,000 shared values, on made-up stripes, in a few seconds.
base: lenet-small.yaml
method: pranc_bin
num_alpha: 2000
