#!/bin/sh
# Usage: hide.sh SHIELD STOP MARK ID SECONDS gate|open terminal|pipe PROGRAM...
# Becomes shield.sh, whose text is SHIELD, with these arguments in its
# environment. So no process of the shield has the command, or any word of a
# script, in its command line, where the command's own pkill -f would find it.

export xops_script="$1" xops_stop="$2" xops_mark="$3" xops_id="$4" xops_limit="$5" xops_gate="$6"
# The terminal of su or sudo hangs up when the link is lost.
[ "$7" = pipe ] || trap "" HUP
export xops_channel="$7"
shift 7

export xops_words=0
for xops_word; do
	xops_words=$((xops_words + 1))
	export "xops_$xops_words=$xops_word"
done
exec /bin/sh -c "eval \"\$xops_script\"" "shield-$xops_id" shield
