#!/bin/sh
# One worker for each element of a job array, with a slot for each of its CPUs:
#
#     sbatch --array=1-8 deploy/slurm/workers.sbatch HOST:7400 keys/worker
#
#SBATCH --job-name=cem-trial
#SBATCH --cpus-per-task=4
#SBATCH --mem=16G
#SBATCH --time=12:00:00
# Drain 17 minutes before the time limit. B: sends the signal to the worker alone, not to its lanes.
#SBATCH --signal=B:TERM@1020
set -eu

usage="usage: sbatch workers.sbatch HOST:PORT KEYS"
# Clones belong on the node's own disk. Workers that share a node each take a folder in this one.
XDG_CACHE_HOME=${TMPDIR:-/tmp}/cem-trial-cache-$(id -u)
export XDG_CACHE_HOME
(umask 077 && mkdir -p "$XDG_CACHE_HOME")
if [ "$(stat -c %u "$XDG_CACHE_HOME")" != "$(id -u)" ]; then
    echo "$XDG_CACHE_HOME is another user's; set TMPDIR to a folder of your own" >&2
    exit 2
fi

exec cem-trial worker --coordinator "${1:?$usage}" --tls "${2:?$usage}" --exit-when-done \
    --slots "$SLURM_CPUS_PER_TASK" --name "$SLURMD_NODENAME-$SLURM_JOB_ID"
