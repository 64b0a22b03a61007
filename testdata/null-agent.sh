#!/bin/sh
# Finds nothing and changes nothing, at once: a run with it costs only what the harness costs.
echo '```json
{"citations": [], "unknown": []}
```'
