# ../prune-types.yaml in four short epochs.
base: [../prune-types.yaml, ../../laptop.yaml]
seed: 0
epochs: 2
retrain: 2

sweep:
  cases:
    - {epochs: 4, retrain: 0}
    - {prune.type: l1_struc}
    - {prune.type: random_unstru}
    - {prune.type: mag}
