# An example: workers that can run a Python project's tests.
#
#     docker build -t my-workers - < deploy/toolchain.Dockerfile
#
# Lanes read /usr, and checks are offline. So install the project's dependencies there, but never
# the project itself: a later release of it holds the answers.
ARG BASE_IMAGE=cem-trial:agents
FROM ${BASE_IMAGE}
USER root
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends python3-pytest \
    && rm -rf /var/lib/apt/lists/*
USER 1000:1000
