#!/bin/sh
# shellcheck disable=SC2016
printf '```json\n{"citations":[{"hunk":"1","path":"%s","lines":"1:1","relation":"test-claim"}]}\n```\n' \
    "$(git ls-files tests | tail -n 1)"
