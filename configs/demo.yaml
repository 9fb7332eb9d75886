# Trains on simulated phantoms, so it needs no data. `make demo` runs it.
base: ct-residual.yaml
epochs: 10
data:
  phantoms: 24
  augment: true
