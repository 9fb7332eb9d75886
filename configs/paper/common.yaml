# What the specs in this folder share: 2dnet's recipe, in mixed precision as its settings file has it.
base: ../2dnet.yaml
mp: fp16

table:
  source: >-
    the columns headed 2dnet are the figures that it reports, from other data (its own private
    images) and other hardware; they are context, and cannot be compared with ours
