#!/bin/bash
@OPTIONS@

# Written by `ddrun submit`. Each run's settings are frozen in its folder, so no spec is read here.
runs=(
    @RUNS@
)
run=${runs[${SLURM_ARRAY_TASK_ID:-0}]}
results=@RESULTS@
ddrun=(@DDRUN@)

# The last task of an array has the array's own id, so SLURM_JOB_ID would requeue all of it.
job=$SLURM_JOB_ID
[[ -z $SLURM_ARRAY_TASK_ID ]] || job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID
restarts=${SLURM_RESTART_COUNT:-0}
echo "$(date '+%F %T') job $job, start $((restarts + 1)), on $SLURM_JOB_NODELIST: run $run"

# Either signal makes ddrun save a checkpoint, and exit with status 75.
signalled='' step=''
trap 'signalled=yes; [[ -z $step ]] || kill -USR1 "$step"' USR1
trap 'signalled=yes; [[ -z $step ]] || scancel --quiet --signal=TERM "$job" 2>/dev/null' TERM

trap '[[ -n $signalled ]] || { echo "slurm.setup failed at: $BASH_COMMAND" >&2; exit 1; }' ERR
@SETUP@
trap - ERR

launch=(srun --mpi=pmix --kill-on-bad-exit=0)
((SLURM_NTASKS > 1)) || launch+=(--mpi=none)
[[ -z $SLURM_GPUS_PER_NODE ]] || launch+=(--gpu-bind=none) # NCCL needs to see its peers
if [[ -n $SLURM_CPUS_PER_TASK ]]; then
    launch+=(--cpus-per-task="$SLURM_CPUS_PER_TASK")
    export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK
fi

status=1
if [[ -z $signalled ]]; then
    "${launch[@]}" "${ddrun[@]}" resume "$run" --results "$results" &
    step=$!
    while kill -0 "$step" 2>/dev/null; do wait "$step"; done # a trap ends a wait early
    wait "$step"
    status=$?
    step=''
fi

# A job that was stopped while it started up has saved nothing, and must not go round for ever.
stopped() {
    ((status == 75)) && return
    ((status != 0 && restarts < 5)) && [[ -n $signalled || $status == 138 || $status == 143 ]]
}

# scancel sends SIGTERM too. A job that Slurm is ending goes on only if its time ran out, or it was
# preempted; and not if Slurm has requeued it already.
wanted() {
    local state count preempted reason
    read -r state count preempted reason < <(
        unset "${!SQUEUE_@}"
        squeue --noheader --jobs="$job" --Format=State:32,RestartCnt:12,PreemptTime:32,Reason:64
    )
    [[ $count == "$restarts" ]] && [[ $state == RUNNING || $reason == TimeLimit || $preempted != N/A ]]
}

if stopped && wanted; then
    echo "$(date '+%F %T') requeueing job $job"
    scontrol requeue "$job"
fi
exit "$status"
