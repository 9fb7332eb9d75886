$(BUILD)/obj/runner/slurm/script.o: slurm/job.sbatch
