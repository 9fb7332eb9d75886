# ../scaling.yaml on one and two CPU cores, in two short epochs.
base: [../scaling.yaml, ../../laptop.yaml]
epochs: 2
device: cpu
threads: 1

sweep:
  cases: [{ranks: 1}, {ranks: 2}]
