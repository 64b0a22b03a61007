#!/bin/sh
# The sample's agent, made to wait until the test changes a file, so that a fault is sure to strike
# running lanes. Where there is no such file, it waits for nothing.
beat=/usr/local/share/pace/beat
began=$(cat "$beat" 2>/dev/null)
while [ -e "$beat" ] && [ "$(cat "$beat")" = "$began" ]; do
    # The last digits tell the test which beat this lane saw.
    sleep "0.200$began"
done

# Each prompt gets its own reply, so that a misplaced result would show.
printf %s "$1" | cksum
