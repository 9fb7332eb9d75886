# An example of a site file: what one cluster needs, kept apart from any experiment. Copy it, and
# name it in a spec, as in
#   base: [ct-residual.yaml, site.yaml]
device: cuda # fail on a node whose GPU cannot be used, rather than train on its CPU
slurm:
  partition: gpu
  account: imaging
  time: "4:00:00" # a longer run queues again, as often as it must
  nodes: 1
  gpus_per_node: 1
  cpus_per_rank: 8
  memory: 32G
  max_parallel: 8
  setup: |
    module load cuda cudnn
  # container: /project/imaging/ddrun.sif
  # extra: --qos=preemptible --mail-type=FAIL
