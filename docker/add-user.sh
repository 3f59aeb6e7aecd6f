#!/bin/sh
# Adds the user that an image runs as, and gives it /data. Usage: add-user.sh [RENDER_GID]
set -eu
useradd --create-home --uid 10001 --groups video elnas
install -d -o elnas -g elnas /data
if [ $# != 0 ]; then
  groupadd --force render
  groupmod --non-unique --gid "$1" render # the kernel goes by the host's number, not by the name
  usermod --append --groups render elnas
fi
