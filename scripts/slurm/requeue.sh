# Sourced by the jobs. SLURM requeues a pre-empted job itself, but not one that reaches its time limit.
# So each job asks for SIGUSR1 shortly before that, and then stops its command and requeues itself.
run_or_requeue() {
  local program=$1 job=$SLURM_JOB_ID is_out_of_time= child
  if [ -n "${SLURM_ARRAY_JOB_ID:-}" ]; then
    # One task of an array has the id of the whole array, so the task must be named.
    job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID
  fi

  ask_to_stop() {
    if [ "$program" = srun ]; then
      # srun would answer SIGTERM by killing its tasks. scancel gives them the signal itself.
      scancel --signal=TERM "$job" || true
    else
      kill -TERM $! || true
    fi
  }
  trap ask_to_stop TERM
  trap 'is_out_of_time=1; ask_to_stop' USR1

  "$@" &
  child=$!
  # A signal ends `wait` early, while the command is still saving its checkpoint.
  while kill -0 "$child" 2>/dev/null; do
    wait "$child" || true
  done
  if [ -n "$is_out_of_time" ]; then
    scontrol requeue "$job"
  fi
  wait "$child"
}
