#!/bin/sh
# Saves a report for each node of the job, then prints the fleet table:
#   sbatch --nodes=16 --gpus-per-node=8 survey.sbatch [FLAGS FOR gpumem probe]
# Submit it from a folder that all nodes share.
#SBATCH --job-name=gpumem
#SBATCH --exclusive
#SBATCH --ntasks-per-node=1
set -u

reports="gpumem-$SLURM_JOB_ID"
mkdir -p "$reports"

# One bad node must not end the others' tasks.
# shellcheck disable=SC2016  # The node's name is expanded on the node.
srun --kill-on-bad-exit=0 --wait=0 \
    sh -c 'exec gpumem probe --output "$0/$SLURMD_NODENAME.json" "$@"' "$reports" "$@"
probed=$?

gpumem report "$reports"/*.json || exit
exit "$probed"
