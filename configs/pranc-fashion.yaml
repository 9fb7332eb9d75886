# LeNet on Fashion-MNIST from 1,000 coefficients, by each method, in a few minutes.
base: lenet.yaml
epochs: 4
batch_size: 256
decay_epochs: 1
decay: 0.6
sweep:
  cases:
    - {method: pranc, num_alpha: 1000, lr: 0.01}
    - {method: pranc_bin, num_alpha: 1000, lr: 0.005}
    - {method: ppb, num_alpha: 500, num_beta: 2, lr: 0.003}
    - {method: pranc_otf, num_alpha_enc: 200, num_alpha_cls: 200, lr: 0.3}
