#!/bin/sh
# Usage: collect.sh ID
# Removes a spool whose own channel is gone.

# shellcheck disable=SC2034
xops_id=$1
collect
