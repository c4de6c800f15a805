#!/usr/bin/env bash
# Runs a sweep on one or several Slurm nodes that have no internet. With adacbm's environment activated:
#
#   adacbm prepare sweeps/ablation_position.yaml --download-only       # on the login node
#   sbatch launch/slurm.sbatch sweeps/ablation_position.yaml           # takes all that `adacbm sweep` takes
#   sbatch --nodes=4 --gpus-per-node=2 launch/slurm.sbatch sweeps/search.yaml
#
#SBATCH --job-name=adacbm
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
# "B:" warns this script alone of the time limit. A signal to the whole job would kill the workers first.
#SBATCH --signal=B:TERM@60
set -euo pipefail

export HF_HUB_OFFLINE=1
export WANDB_MODE="${WANDB_MODE:-offline}"  # `adacbm sync` sends the runs later, from the login node.
unset RAY_ADDRESS

# A requeued job resumes, so it must not start over with --force.
arguments=()
for word in "$@"; do
  if [ "$word" != --force ] || [ "${SLURM_RESTART_COUNT:-0}" = 0 ]; then arguments+=("$word"); fi
done

steps=()
trap '[ ${#steps[@]} = 0 ] || kill "${steps[@]}" 2>/dev/null || true' EXIT

# Starts Ray on a node. Its home holds the file without which Ray asks the clouds' metadata addresses where it runs.
start_ray() {
  srun --nodes=1 --ntasks=1 --nodelist="$1" --cpus-per-task="$SLURM_CPUS_PER_TASK" --overlap bash -c '
    export PYTHONUSERBASE="${PYTHONUSERBASE:-$HOME/.local}" HOME="$(mktemp -d)"
    echo "{}" > "$HOME/ray_bootstrap_config.yaml"
    exec ray start --block --disable-usage-stats --num-cpus="$SLURM_CPUS_PER_TASK" "$@" > /dev/null
  ' ray "${@:2}" &
  steps+=($!)
}

await_nodes() {
  for _ in $(seq 60); do
    sleep 2
    kill -0 "${steps[-1]}" 2>/dev/null || break
    alive=$(timeout 20 ray status 2>/dev/null | sed -n '/^Active:/,/^Pending:/p' | grep -c ' node_' || true)
    if [ "$alive" -ge "$1" ]; then return; fi
  done
  echo "Ray did not start on $1 nodes at $RAY_ADDRESS. Check that they can reach each other." >&2
  exit 2
}

if [ "${SLURM_JOB_NUM_NODES:-1}" -gt 1 ]; then
  mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
  head=$(python -c 'import socket, sys; print(socket.gethostbyname(sys.argv[1]))' "${nodes[0]}")
  port=$((20000 + SLURM_JOB_ID % 10000))
  RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
  export RAY_TMPDIR="/tmp/ray$SLURM_JOB_ID"  # A long TMPDIR would be too long for Ray's sockets.
  export RAY_OBJECT_STORE_ALLOW_SLOW_STORAGE=1  # With little shared memory, use the disk.
  export RAY_AUTH_MODE=token RAY_AUTH_TOKEN RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9
  start_ray "${nodes[0]}" --head --node-ip-address="$head" --port="$port" --include-dashboard=false
  export RAY_ADDRESS="$head:$port"
  await_nodes 1
  for node in "${nodes[@]:1}"; do start_ray "$node" --address="$RAY_ADDRESS"; done
  await_nodes "${#nodes[@]}"
fi

warned=false
trap 'warned=true; kill -TERM "${driver:-}" 2>/dev/null || true' TERM
adacbm sweep "${arguments[@]}" &
driver=$!

# A signal ends `wait` early, so wait until the driver is really gone.
while true; do
  wait "$driver" && status=0 || status=$?
  kill -0 "$driver" 2>/dev/null || break
done

# After `scancel` the job is no longer RUNNING, and stays cancelled.
if $warned && [ "$status" != 0 ] && [ "$(squeue --noheader --jobs="$SLURM_JOB_ID" --format=%T)" = RUNNING ]; then
  scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
