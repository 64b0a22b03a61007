#!/bin/sh
# Stands in for a coding agent on the sample history, and asks no model. It has two answers to each
# task, and gives the more careful one when its prompt tells it to think through the edge cases.
# shellcheck disable=SC2016 # The quoted text is code for the project, not for this script.

skill=hasty
while IFS= read -r line || [ -n "$line" ]; do
    case $line in
    *'Think through the edge cases'*) skill=careful ;;
    *'Add '*' to lib/'*.sh)
        name=${line#*Add }
        name=${name%% *}
        file=lib/${line##*lib/}
        ;;
    esac
done

# answer BODY CHECK... adds the function, and a test of it.
answer() {
    printf '\n%s() {\n    %s\n}\n' "$name" "$1" >>"$file"
    shift
    {
        printf '. tests/harness.sh\n\n'
        printf 'check %s\n' "$@"
    } >"tests/${name}_test.sh"
    echo "Added $name to $file, with a test."
}

case ${name-}:$skill in
repeat:*)
    answer 'i=0; while [ $((i += 1)) -le "$2" ]; do printf %s "$1"; done; echo' 'xx repeat x 2' ;;
base_name:hasty)
    answer 'echo "${1##*/}"' 'b base_name a/b' ;;
base_name:careful)
    answer 'set -- "${1%/}"; echo "${1##*/}"' 'b base_name a/b' 'b base_name a/b/' ;;
absolute:*)
    answer 'echo "${1#-}"' '3 absolute -3' ;;
last:*)
    answer 'for item; do :; done; echo "$item"' 'z last y z' ;;
trim:hasty)
    answer 'set -- "${1# }"; echo "${1% }"' 'a trim " a "' ;;
trim:careful)
    answer 'echo "$1" | { read -r text; echo "$text"; }' 'a trim " a "' 'a trim "   a"' ;;
extension:hasty)
    answer 'echo "${1##*.}"' 'c extension a.c' ;;
extension:careful)
    answer 'case ${1##*/} in *.*) echo "${1##*.}" ;; esac' 'c extension a.c' '"" extension a' ;;
clamp:hasty)
    answer 'echo $(($1 > $3 ? $3 : $1))' '2 clamp 9 0 2' ;;
clamp:careful)
    answer 'echo $(($1 > $3 ? $3 : $1 < $2 ? $2 : $1))' '2 clamp 9 0 2' '0 clamp -9 0 2' ;;
join_with:*)
    answer '(IFS=$1; shift; echo "$*")' 'a:b join_with : a b' ;;
# The task says nothing of negative numbers. Both answers pass, yet one's test fails on the other.
pad:hasty)
    answer 'while [ ${#1} -lt "$2" ]; do set -- "0$1" "$2"; done; echo "$1"' '05 pad 5 2' ;;
pad:careful)
    answer 'printf "%0$2d\n" "$1"' '05 pad 5 2' '-05 pad -5 3' ;;
dir_name:hasty)
    answer 'echo "${1%/*}"' 'a dir_name a/b' ;;
dir_name:careful)
    answer 'case $1 in */*) echo "${1%/*}" ;; *) echo . ;; esac' 'a dir_name a/b' '. dir_name a' ;;
gcd:*)
    answer 'if [ "$2" = 0 ]; then echo "$1"; else gcd "$2" $(($1 % $2)); fi' '2 gcd 4 6' ;;
reverse:*)
    answer 'out=; for item; do out="$item $out"; done; echo "${out% }"' '"b a" reverse a b' ;;
plural:hasty)
    answer '[ "$1" -gt 1 ] && echo "$1 $2s" || echo "$1 $2"' '"2 cats" plural 2 cat' ;;
plural:careful)
    answer '[ "$1" = 1 ] && echo "$1 $2" || echo "$1 $2s"' '"0 cats" plural 0 cat' ;;
# Both answers drop only the repeats that stand side by side.
unique:*)
    answer 'out=; for i; do [ "$i" = "${out##* }" ] || out="$out $i"; done; echo "${out# }"' \
        '"a b" unique a a b' ;;
*)
    echo 'This is not a task of the sample history, so nothing was changed.' ;;
esac
