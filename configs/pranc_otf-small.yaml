# LeNet as 100 coefficients a layer, on made-up stripes, in a few seconds.
base: lenet-small.yaml
method: pranc_otf
num_alpha_enc: 100
num_alpha_cls: 100
lr: 0.2
