apiVersion: v2
name: cem-trial
description: A coordinator and workers for paired trials of coding agents
version: 0.1.0
# The first in which a Job's podFailurePolicy is stable.
kubeVersion: ">=1.31.0-0"
