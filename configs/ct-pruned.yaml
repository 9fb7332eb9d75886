# The short recipe, with half of each layer's channels removed halfway through:
#   ddrun run configs/ct-pruned.yaml data.dir=FOLDER
base: ct-residual.yaml
epochs: 10
retrain: 10
prune: {type: l1_struc, amount: 0.5}
