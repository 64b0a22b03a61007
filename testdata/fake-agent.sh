#!/bin/sh
# Stands in for a reviewing agent, and asks no model. For the first hunk it cites the hunk's own
# file, and the test that is named after that file if the clone has one.

# The prompt lists the hunks as: N. PATH @@ -START,COUNT +START,COUNT @@
source=
while read -r number path marker old _; do
    if [ "$number $marker" = '1. @@' ]; then
        source=$path
        start=${old#-}
        start=${start%,*}
        break
    fi
done

citations=
cite() {
    citations="$citations${citations:+,}
  {\"hunk\": \"1\", \"path\": \"$1\", \"lines\": \"$2\", \"relation\": \"$3\", \"confidence\": \"likely\"}"
}

if [ -n "$source" ]; then
    # `cem cite` takes only lines that the patch leaves alone: here, up to the hunk's first change.
    cite "$source" "1:$((start > 1 ? start + 2 : 1))" implementation

    name=${source##*/}
    dir=${source%"$name"}
    stem=${name%.*}
    extension=${name##*.}
    for test in \
        "$dir${stem}_test.$extension" "${dir}test_$name" "$dir$stem.test.$extension" \
        "$dir${stem}Tests.$extension" "tests/test_$name" "tests/${stem}_test.$extension" \
        "tests/$name"; do
        if [ -s "$test" ]; then
            cite "$test" 1:1 test-claim
            break
        fi
    done
fi

echo '```json'
printf '{"citations": [%s\n], "unknown": []}\n' "$citations"
echo '```'
