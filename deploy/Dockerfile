# From the top of a checkout, or of an unpacked release:
#
#     docker build -f deploy/Dockerfile --target script -t cem-trial:script .
#     docker build -f deploy/Dockerfile --target agents -t cem-trial:agents .

# Debian or Ubuntu, with a C library no older than BUILD_IMAGE's.
ARG BASE_IMAGE=debian:bookworm-slim
# Rust, a C compiler and git. A release brings its binary, and builds nothing.
ARG BUILD_IMAGE=rust:1.95-bookworm


FROM ${BUILD_IMAGE} AS build
# For --version, where the context has no .git.
ARG CEM_TRIAL_COMMIT
WORKDIR /src
COPY . .
RUN test -e bin/cem-trial \
    || cargo install --locked --path . --root . --target-dir /tmp/target \
    && rm -rf /tmp/target


# The coordinator, and workers for script agents.
FROM ${BASE_IMAGE} AS script
# Compose runs the coordinator as the owner of the trial's folder, so anyone may write to /keys.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        ca-certificates git tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --non-unique --gid 1000 cem-trial \
    && useradd --non-unique --uid 1000 --gid 1000 --create-home cem-trial \
    && install -d -o 1000 -g 1000 /cache /trial \
    && install -d -m 777 /keys
COPY --from=build /src/bin/cem-trial /src/deploy/coordinate /usr/local/bin/
ENV XDG_CACHE_HOME=/cache
USER 1000:1000
WORKDIR /trial
# tini adopts orphans, and passes a signal to cem-trial alone, so that lanes finish.
ENTRYPOINT ["tini", "--", "cem-trial"]
CMD ["--help"]


FROM ${BASE_IMAGE} AS download
# Their makers publish both programs inside Python packages. Neither needs Python to run.
ARG CODEX=openai-codex-cli-bin==0.173.0
ARG CLAUDE=claude-agent-sdk==0.2.205
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends python3-pip \
    && pip install --no-cache-dir --no-compile --no-deps --only-binary :all: \
        --target /wheels "${CODEX}" "${CLAUDE}" \
    && mkdir -p /agents/bin /agents/lib \
    && mv /wheels/claude_agent_sdk/_bundled/claude /agents/bin/ \
    && mv /wheels/codex_cli_bin /agents/lib/codex \
    && ln -s ../lib/codex/bin/codex /agents/bin/


# Workers for codex and Claude Code.
FROM script AS agents
COPY --from=download /agents/ /usr/local/
