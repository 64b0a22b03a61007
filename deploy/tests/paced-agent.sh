#!/bin/sh
# The sample's agent, made to wait until the test changes a file, so that a fault is sure to strike
# running lanes. Where there is no such file, it waits for nothing.
beat=/usr/local/share/pace/beat
began=$(cat "$beat" 2>/dev/null)
while [ -e "$beat" ] && [ "$(cat "$beat")" = "$began" ]; do
    sleep 0.2
done

# Some prompts get no citation, so that the arms differ and a misplaced result would show.
case $(printf %s "$1" | cksum) in
*[012]' '*) exit 0 ;;
esac
